#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <random>

#include "base/fault.h"
#include "graph/ir/builder.h"
#include "graph/ir/text.h"

namespace plait::ir {
namespace {

class Parser {
 public:
  Parser(std::string_view text, Graph& graph) : text_(text), builder_(graph) {}

  void parse() {
    while (!rest().empty()) {
      if (accept("input")) {
        const std::string name = value_name();
        expect(":");
        define(name, builder_.input(name, type()));
      } else if (accept("constant")) {
        constant();
      } else if (accept("output")) {
        const std::string name = value_name();
        const ValueId value = lookup(name);
        builder_.output(accept("as") ? word() : name, value);
      } else {
        node();
      }
    }
  }

 private:
  template <class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    const auto line = std::ranges::count(text_.substr(0, position_), '\n') + 1;
    fail(Code::invalid_model, "line ", line, ": ", parts...);
  }

  /// The unread text, past any blanks and comments.
  std::string_view rest() {
    while (position_ < text_.size()) {
      if (text_[position_] == '#') {
        position_ = std::min(text_.find('\n', position_), text_.size());
      } else if (std::isspace(static_cast<unsigned char>(text_[position_])) != 0) {
        ++position_;
      } else {
        break;
      }
    }
    return text_.substr(position_);
  }

  bool accept(std::string_view token) {
    if (!rest().starts_with(token)) return false;
    position_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject("expected '", token, "'");
  }

  template <class ReadItem>
  void list(std::string_view close, ReadItem read_item) {
    if (accept(close)) return;
    read_item();
    while (accept(",")) read_item();
    expect(close);
  }

  std::string word() {
    std::string result;
    if (accept("\"")) {
      for (; position_ < text_.size() && text_[position_] != '"'; ++position_) {
        if (text_[position_] == '\\' && position_ + 1 < text_.size()) ++position_;
        result += text_[position_];
      }
      expect("\"");
      return result;
    }
    for (const char c : rest()) {
      if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '_' && c != '.') break;
      result += c;
    }
    if (result.empty()) reject("expected a name");
    position_ += result.size();
    return result;
  }

  /// How many characters make a number of type `T` here.
  template <class T>
  std::size_t scan(T& value) {
    const std::string_view text = rest();
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() ? end - text.data() : 0;
  }

  template <class T>
  T number() {
    T value{};
    const std::size_t length = scan(value);
    if (length == 0) reject("expected a number");
    position_ += length;
    return value;
  }

  Dim factor() {
    if (std::int64_t value = 0; scan(value) > 0) return number<std::int64_t>();
    if (accept("-")) return factor() * -1;
    const std::string name = word();
    if (!accept("(")) return builder_.symbol(name);
    const std::map<std::string, DimKind> functions{{"min", DimKind::min},
                                                   {"max", DimKind::max},
                                                   {"mul", DimKind::mul},
                                                   {"div", DimKind::floor_div},
                                                   {"broadcast", DimKind::broadcast}};
    if (!functions.contains(name)) reject("there is no function '", name, "'");
    const Dim lhs = dim();
    expect(",");
    const Dim rhs = dim();
    expect(")");
    return apply(functions.at(name), lhs, rhs);
  }

  Dim term() {
    Dim result = factor();
    while (accept("*")) result = result * factor();
    return result;
  }

  Dim dim() {
    Dim result = term();
    while (accept("+") || rest().starts_with('-')) result = result + term();
    return result;
  }

  Shape dims() {
    Shape result;
    expect("[");
    list("]", [&] { result.push_back(dim()); });
    return result;
  }

  Type type() {
    const std::string name = word();
    const auto dtype = dtype_named(name);
    if (!dtype) reject("there is no element type '", name, "'");
    return {*dtype, dims()};
  }

  Attr attr() {
    std::string name = word();
    expect("=");
    if (rest().starts_with('"')) return {std::move(name), word()};
    if (rest().starts_with('[')) return {std::move(name), dims()};
    double real = 0;
    std::int64_t integer = 0;
    if (const std::size_t whole = scan(integer); whole > 0 && scan(real) > whole) {
      return {std::move(name), number<double>()};
    }
    return {std::move(name), dim()};
  }

  std::string value_name() {
    expect("%");
    return word();
  }

  ValueId lookup(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) reject("%", name, " is not defined");
    return found->second;
  }

  void define(const std::string& name, ValueId value) {
    if (!values_.emplace(name, value).second) reject("%", name, " is defined twice");
  }

  void element(DType dtype, std::byte* data, std::int64_t index) {
    if (is_float(dtype)) {
      store_real(dtype, data, index, number<double>());
    } else {
      store_integer(dtype, data, index, number<std::int64_t>());
    }
  }

  static void fill_random(const std::string& name, DType dtype, std::byte* data,
                          std::int64_t count) {
    std::seed_seq seed(name.begin(), name.end());
    std::mt19937 random(seed);
    for (std::int64_t i = 0; i < count; ++i) {
      const double unit = static_cast<double>(random() >> 8) / (1 << 24);
      store_real(dtype, data, i, is_float(dtype) ? 2 * unit - 1 : static_cast<int>(4 * unit));
    }
  }

  void constant() {
    const std::string name = value_name();
    expect(":");
    const Type declared = type();
    expect("=");
    const auto extents = constants_of(declared.shape);
    if (!extents) reject("a constant's shape must be constant");
    const DType dtype = declared.dtype;
    const std::int64_t count = element_count(*extents);
    auto data = base::allocate(std::max<std::int64_t>(count, 1) * size_of(dtype));
    if (accept("random")) {
      fill_random(name, dtype, data.get(), count);
    } else if (accept("[")) {
      std::int64_t given = 0;
      list("]", [&] {
        if (given == count) reject("expected ", count, " elements");
        element(dtype, data.get(), given++);
      });
      if (given != count) reject("expected ", count, " elements");
    } else {
      element(dtype, data.get(), 0);
      for (std::int64_t i = 1; i < count; ++i) {
        std::copy_n(data.get(), size_of(dtype), data.get() + i * size_of(dtype));
      }
    }
    define(name, builder_.constant(declared, std::move(data)));
  }

  void node() {
    const std::string name = value_name();
    expect("=");
    const std::string op_name = word();
    const auto op = op_named(op_name);
    if (!op) reject("there is no operator '", op_name, "'");
    std::vector<ValueId> inputs;
    expect("(");
    list(")", [&] { inputs.push_back(lookup(value_name())); });
    Attrs attrs;
    if (accept("{")) list("}", [&] { attrs.set(attr()); });
    const ValueId output = builder_.add(*op, std::move(inputs), std::move(attrs));
    if (accept(":") && type() != builder_.type(output)) {
      reject("%", name, " is ", to_text(builder_.type(output), builder_.graph()));
    }
    define(name, output);
  }

  std::string_view text_;
  std::size_t position_ = 0;
  Builder builder_;
  std::map<std::string, ValueId> values_;
};

}  // namespace

Graph parse(std::string_view text) {
  Graph graph;
  Parser(text, graph).parse();
  return graph;
}

}  // namespace plait::ir
