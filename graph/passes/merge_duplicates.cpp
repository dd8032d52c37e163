#include <unordered_map>

#include "base/fault.h"
#include "graph/passes/passes.h"
#include "graph/shape/dim_program.h"

namespace plait::ir {
namespace {

// Exporters repeat small constants at each use. Comparing weights would cost more than it finds.
constexpr std::size_t kSmallBytes = 256;

void merge_small_constants(Graph& graph) {
  std::unordered_map<std::string, ValueId> first;
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) {
      if (!graph.is_constant(input)) continue;
      const Value& value = graph.values[input];
      const std::vector<std::int64_t> extents = graph.extents(input);
      const std::size_t size = byte_count(value.type.dtype, extents);
      if (size > kSmallBytes) continue;
      const std::string_view bytes(reinterpret_cast<const char*>(value.data.get()), size);
      input = first.try_emplace(str(value.type.dtype, extents, bytes), input).first->second;
    }
  }
}

/// Equal for nodes that compute the same thing.
std::string key_of(const Node& node, DimProgram& numbering) {
  std::string key = str(node.op, node.inputs);
  for (const auto& [name, content] : node.attrs) {
    key += str(" ", name, "=");
    if (const auto* dims = std::get_if<Shape>(&content)) {
      key += str(numbering.add(*dims));
    } else {
      const auto* real = std::get_if<double>(&content);
      key += real != nullptr ? str(*real) : std::get<std::string>(content);
    }
  }
  return key;
}

}  // namespace

void merge_duplicates(Graph& graph) {
  merge_small_constants(graph);
  DimProgram numbering;
  std::unordered_map<std::string, ValueId> seen;
  rewrite(graph, [&](Rewriter& /*rewriter*/, const Node& node) -> std::optional<ValueId> {
    if (is_host(node.op)) return std::nullopt;
    const auto [earlier, added] = seen.try_emplace(key_of(node, numbering), node.output);
    if (added) return std::nullopt;
    return earlier->second;
  });
}

}  // namespace plait::ir
