#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "plait/kernels.h"

namespace plait::sdk {
inline namespace v1 {

/// Numbered as in ONNX. A value may have a type that is not listed.
enum class DataType : std::int32_t {
  none = 0,  ///< Of an optional input that is left out.
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  boolean = 9,  ///< One byte; anything but 0 is true.
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
};

/// A size at compile time: a number, or an expression over sizes that differ between requests. It
/// is valid for as long as the `Node` that it came from, so a kernel cannot keep one.
class Size {
 public:
  Size(std::int64_t value = 0) : size_{value, 0} {}
  Size(const PlaitNodeArgs& node, PlaitSize size) : node_(&node), size_(size) {}

  bool is_constant() const { return size_.symbolic == 0; }
  /// Throws unless it is constant.
  std::int64_t value() const {
    if (!is_constant()) throw std::invalid_argument("a size that must be fixed is dynamic");
    return size_.value;
  }
  PlaitSize raw() const { return size_; }

  /// True only if they are equal in every request. `!=` proves nothing.
  friend bool operator==(Size a, Size b) {
    return a.size_.value == b.size_.value && a.size_.symbolic == b.size_.symbolic;
  }
  friend Size operator+(Size a, Size b) { return combine(PLAIT_DIM_ADD, a, b); }
  friend Size operator-(Size a, Size b) { return a + b * -1; }
  friend Size operator*(Size a, Size b) { return combine(PLAIT_DIM_MUL, a, b); }
  /// Rounds down. A division by 0 gives 0.
  friend Size operator/(Size a, Size b) { return combine(PLAIT_DIM_FLOOR_DIV, a, b); }
  friend Size min(Size a, Size b) { return combine(PLAIT_DIM_MIN, a, b); }
  friend Size max(Size a, Size b) { return combine(PLAIT_DIM_MAX, a, b); }

 private:
  static Size combine(PlaitDimKind kind, Size a, Size b) {
    if (const PlaitNodeArgs* node = a.node_ != nullptr ? a.node_ : b.node_) {
      return {*node, node->combine(node->context, kind, a.size_, b.size_)};
    }
    const std::int64_t x = a.size_.value;
    const std::int64_t y = b.size_.value;
    switch (kind) {
      case PLAIT_DIM_ADD: return x + y;
      case PLAIT_DIM_MUL: return x * y;
      case PLAIT_DIM_MIN: return x < y ? x : y;
      case PLAIT_DIM_MAX: return x < y ? y : x;
      default: return y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    }
  }

  const PlaitNodeArgs* node_ = nullptr;
  PlaitSize size_;
};

/// An input or an output of a node: a dense, row-major tensor.
struct Value {
  DataType type = DataType::none;
  std::vector<Size> shape{};
  /// The elements of a constant, for as long as its `Node` lives; else null.
  const void* data = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_constant() const { return data != nullptr; }
};

/// A node while the model is compiled. It lives until the function that got it returns. What asks
/// for something that the node lacks throws `std::invalid_argument`.
class Node {
 public:
  explicit Node(const PlaitNodeArgs& args)
      : args_(args),
        inputs_(values_of({args.inputs, args.input_count})),
        outputs_(values_of({args.outputs, args.output_count})) {}

  /// An operator of the IR, such as "matmul", or a plugin's, as "DOMAIN.TYPE".
  std::string_view op() const { return args_.op; }
  std::string_view name() const { return args_.name; }

  const std::vector<Value>& inputs() const { return inputs_; }
  /// Empty in `Operator::infer`.
  const std::vector<Value>& outputs() const { return outputs_; }
  bool has_input(std::size_t index) const {
    return index < inputs_.size() && inputs_[index].type != DataType::none;
  }
  const Value& input(std::size_t index) const {
    if (!has_input(index)) lacks("input " + std::to_string(index));
    return inputs_[index];
  }
  const Value& output(std::size_t index = 0) const {
    if (index >= outputs_.size()) lacks("output " + std::to_string(index));
    return outputs_[index];
  }

  /// Attributes. Without a fallback, one is required.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const {
    return fallback && !has(name) ? *fallback : only(integers(name), name);
  }
  double real(std::string_view name, std::optional<double> fallback = {}) const {
    return fallback && !has(name) ? *fallback : only(reals(name), name);
  }
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const {
    return fallback && !has(name) ? *fallback : only(texts(name), name);
  }
  /// Integers that may differ between requests.
  std::vector<Size> sizes(std::string_view name) const {
    return sizes_of(list(name, &PlaitNodeAttr::integers, "integers"));
  }
  std::vector<std::int64_t> integers(std::string_view name) const {
    std::vector<std::int64_t> values;
    for (const Size size : sizes(name)) values.push_back(size.value());
    return values;
  }
  std::vector<double> reals(std::string_view name) const {
    const auto values = list(name, &PlaitNodeAttr::reals, "floats");
    return {values.begin(), values.end()};
  }
  std::vector<std::string> texts(std::string_view name) const {
    const auto values = list(name, &PlaitNodeAttr::texts, "strings");
    return {values.begin(), values.end()};
  }

  /// Only in `Operator::infer`. A request that breaks one is refused before any kernel runs.
  void require_equal(Size a, Size b) const { require(a, b, 1); }
  void require_at_most(Size a, Size b) const { require(a, b, 0); }

 private:
  [[noreturn]] static void lacks(const std::string& what) {
    throw std::invalid_argument("its " + what + " is missing");
  }

  [[noreturn]] static void must_hold(std::string_view name, const char* what) {
    throw std::invalid_argument("its attribute '" + std::string(name) + "' must hold " + what);
  }

  template <class T>
  static T only(const std::vector<T>& values, std::string_view name) {
    if (values.size() != 1) must_hold(name, "one value");
    return values[0];
  }

  const PlaitNodeAttr* find(std::string_view name) const {
    for (const PlaitNodeAttr* attr : std::span(args_.attrs, args_.attr_count)) {
      if (attr->name == name) return attr;
    }
    return nullptr;
  }

  template <class T>
  std::span<const T> list(std::string_view name, const T* PlaitNodeAttr::* field,
                          const char* kind) const {
    const PlaitNodeAttr* attr = find(name);
    if (attr == nullptr) lacks("attribute '" + std::string(name) + "'");
    if (attr->count > 0 && attr->*field == nullptr) must_hold(name, kind);
    return {attr->*field, attr->count};
  }

  std::vector<Size> sizes_of(std::span<const PlaitSize> raw) const {
    std::vector<Size> result;
    for (const PlaitSize size : raw) result.emplace_back(args_, size);
    return result;
  }

  std::vector<Value> values_of(std::span<const PlaitOperand* const> operands) const {
    std::vector<Value> values;
    for (const PlaitOperand* operand : operands) {
      values.push_back({static_cast<DataType>(operand->dtype),
                        sizes_of({operand->shape, operand->rank}), operand->data});
    }
    return values;
  }

  void require(Size a, Size b, std::int32_t equal) const {
    if (args_.require == nullptr) throw std::logic_error("only `infer` can require sizes");
    args_.require(args_.context, a.raw(), b.raw(), equal);
  }

  const PlaitNodeArgs& args_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
};

}  // namespace v1
}  // namespace plait::sdk
