#include <algorithm>
#include <cctype>
#include <set>

#include "base/fault.h"
#include "graph/ir/text.h"

namespace plait::ir {
namespace {

constexpr std::int64_t kMostElementsShown = 16;

bool is_plain(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.';
  });
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

std::string name_text(const std::string& name) { return is_plain(name) ? name : in_quotes(name); }

std::string list_text(const Shape& dims, const Graph& graph) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(dim.to_string(graph.symbols));
  return str(parts);
}

std::string attr_text(const Attr::Content& content, const Graph& graph) {
  if (const auto* text = std::get_if<std::string>(&content)) return in_quotes(*text);
  if (const auto* dims = std::get_if<Shape>(&content)) {
    return dims->size() == 1 ? (*dims)[0].to_string(graph.symbols) : list_text(*dims, graph);
  }
  const std::string digits = str(std::get<double>(content));
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string elements_text(const Graph& graph, ValueId id) {
  const DType dtype = graph.type(id).dtype;
  const std::byte* data = graph.values[id].data.get();
  const std::int64_t count = element_count(graph.extents(id));
  if (count > kMostElementsShown) return "...";
  std::vector<std::string> parts;
  for (std::int64_t i = 0; i < count; ++i) {
    const double real = load_real(dtype, data, i);
    parts.push_back(!is_float(dtype)      ? str(load_integer(dtype, data, i))
                    : dtype == DType::f64 ? str(real)
                                          : str(static_cast<float>(real)));
  }
  return str(parts);
}

/// Ports keep their names, and other values are numbered in order of appearance.
class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph), names_(graph.values.size()) {
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const Port& port : *ports) {
        if (names_[port.value].empty() && taken_.insert(port.name).second) {
          names_[port.value] = "%" + name_text(port.name);
        }
      }
    }
  }

  std::string print() && {
    for (const Port& port : graph_.inputs) {
      text_ += str("input ", name(port.value), ": ", type(port.value), "\n");
    }
    for (const Node& node : graph_.nodes) print(node);
    for (const Port& port : graph_.outputs) {
      const std::string value = operand(port.value);
      const std::string own = name_text(port.name);
      text_ += str("output ", value, value == "%" + own ? "" : " as " + own, "\n");
    }
    return std::move(text_);
  }

 private:
  std::string type(ValueId id) const { return to_text(graph_.type(id), graph_); }

  const std::string& name(ValueId id) {
    while (names_[id].empty()) {
      const std::string number = std::to_string(next_number_++);
      if (!taken_.contains(number)) names_[id] = "%" + number;
    }
    return names_[id];
  }

  /// A constant is printed just before its first use.
  const std::string& operand(ValueId id) {
    if (graph_.is_constant(id) && printed_.insert(id).second) {
      text_ += str("constant ", name(id), ": ", type(id), " = ", elements_text(graph_, id), "\n");
    }
    return name(id);
  }

  void print(const Node& node) {
    std::string operands;
    for (const ValueId input : node.inputs)
      operands += (operands.empty() ? "" : ", ") + operand(input);
    std::string attrs;
    for (const Attr& attr : node.attrs) {
      attrs += str(attrs.empty() ? " {" : ", ", attr.name, " = ", attr_text(attr.content, graph_));
    }
    if (!attrs.empty()) attrs += '}';
    text_ += str(name(node.output), " = ", node.op, "(", operands, ")", attrs, " : ",
                 type(node.output), node.name.empty() ? "" : "  # " + node.name, "\n");
    for (const Graph& region : node.regions) text_ += "  region:\n" + indented(to_text(region), 4);
  }

  const Graph& graph_;
  std::vector<std::string> names_;
  std::set<std::string> taken_;
  std::set<ValueId> printed_;
  int next_number_ = 0;
  std::string text_;
};

}  // namespace

std::string to_text(const Type& type, const Graph& graph) {
  return str(type.dtype, list_text(type.shape, graph));
}

std::string indented(std::string_view text, int spaces) {
  std::string result;
  for (const char c : text) {
    if (c != '\n' && (result.empty() || result.back() == '\n')) result.append(spaces, ' ');
    result += c;
  }
  return result;
}

std::string to_text(const Graph& graph) { return Printer(graph).print(); }

}  // namespace plait::ir
