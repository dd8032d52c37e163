#include "graph/passes/match.h"

namespace plait::ir {

bool merges_safely(const Graph& graph, ValueId factors) {
  const DType dtype = graph.type(factors).dtype;
  if (size_of(dtype) < 4) return false;
  const std::int64_t count = element_count(graph.extents(factors));
  for (std::int64_t i = 0; i < count; ++i) {
    const double size = std::abs(load_real(dtype, graph.values[factors].data.get(), i));
    // Training leaves the scales of dead channels far below the others.
    if (size != 0 && !(size >= 0x1p-80 && size <= 0x1p24)) return false;
  }
  return true;
}

Scaled unscale(const Graph& graph, ValueId id) {
  constexpr int kMostSteps = 4;
  Scaled result{id};
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* node = graph.producer(result.base);
    if (node == nullptr || (node->op != Op::mul && node->op != Op::div)) break;
    const auto operands = split_constant(graph, *node);
    if (!operands || (node->op == Op::div && operands->second != node->inputs[1])) break;
    const auto number = scalar_value(graph, operands->second);
    if (!number || graph.type(operands->first) != graph.type(id)) break;
    const double scale = node->op == Op::mul ? result.scale * *number : result.scale / *number;
    if (!is_moderate(scale)) break;
    result = {operands->first, scale};
  }
  return result;
}

std::vector<bool> transposed_weights(const Graph& graph) {
  std::vector<bool> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    found[node.output] = node.op == Op::transpose && graph.is_constant(node.inputs[0]) &&
                         graph.type(node.output).dtype == DType::f32 &&
                         node.attrs.dims("perm") == Shape{1, 0};
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.op != Op::matmul || i != 1) found[node.inputs[i]] = false;
    }
  }
  for (const Port& port : graph.outputs) found[port.value] = false;
  return found;
}

}  // namespace plait::ir
