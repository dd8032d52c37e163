#include "graph/passes/match.h"

#include <cmath>

namespace plait::ir {

Scaled unscale(const Graph& graph, ValueId id) {
  constexpr int kMostSteps = 4;
  Scaled result{id};
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* node = graph.producer(result.base);
    if (node == nullptr || (node->op != Op::mul && node->op != Op::div)) break;
    const auto operands = split_constant(graph, *node);
    if (!operands || (node->op == Op::div && operands->second != node->inputs[1])) break;
    const auto number = scalar_value(graph, operands->second);
    if (!number || !std::isnormal(*number) || graph.type(operands->first) != graph.type(id)) break;
    result = {operands->first,
              node->op == Op::mul ? result.scale * *number : result.scale / *number};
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
