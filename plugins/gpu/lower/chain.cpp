#include <algorithm>
#include <cstring>

#include "base/fault.h"
#include "graph/passes/match.h"
#include "plugins/gpu/lower/steps.h"

namespace plait::gpu::steps {

using kernels::Formula;
using Access = Formula::Access;

Formula formula_of(const ir::Graph& graph, const Nodes& nodes,
                   const std::vector<ir::ValueId>& inputs) {
  Formula formula;
  for (const ir::ValueId id : inputs) {
    const ir::DType dtype = graph.type(id).dtype;
    const bool is_literal = ir::scalar_value(graph, id).has_value();
    formula.inputs.push_back({dtype, is_literal ? Access::literal : Access::dense});
    if (is_literal)
      std::memcpy(&formula.literals.emplace_back(), graph.values[id].data.get(), size_of(dtype));
  }
  std::vector<ir::ValueId> values = inputs;
  for (const ir::Node* node : nodes) {
    Formula::Operation operation{node->op, graph.type(node->output).dtype};
    for (const ir::ValueId id : node->inputs)
      operation.operands.push_back(
          static_cast<int>(std::ranges::find(values, id) - values.begin()));
    if (node->op == ir::Op::gelu) operation.variant = node->attrs.flag("tanh") ? 1 : 0;
    if (node->op == ir::Op::pow && ir::is_float(operation.dtype)) {
      const double exponent = ir::scalar_value(graph, node->inputs[1]).value_or(0);
      if (exponent == 2 || exponent == 3) operation.variant = static_cast<int>(exponent);
    }
    formula.operations.push_back(std::move(operation));
    values.push_back(node->output);
  }
  return formula;
}

void add_chain(Compilation& compilation, const Nodes& nodes) {
  const ir::Graph& graph = compilation.graph();
  const ir::ValueId output = nodes.back()->output;
  const int rank = compilation.rank(output);
  const std::vector<ir::ValueId> inputs = ir::inputs_of(nodes);
  const auto is_constant = [&](ir::ValueId id) { return graph.is_constant(id); };

  Draft draft(compilation, *nodes[0]);
  for (std::size_t i = 1; i < nodes.size(); ++i) draft.spec.kernel += base::str("+", nodes[i]->op);
  draft.spec.inputs.clear();
  draft.spec.outputs = {output};
  if (!std::ranges::all_of(inputs, is_constant))
    draft.spec.row_axes = sdk::elementwise_row_axes(graph, inputs, output);

  Formula formula = formula_of(graph, nodes, inputs);
  std::vector<Buffer> buffers;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Access& access = formula.inputs[i].access;
    if (access == Access::literal) continue;
    buffers.push_back(draft.read(inputs[i]));
    // Weaving gives more rows to the output and to the variables of its rank, but not to constants.
    const ir::Dim count = ir::product(graph.shape(inputs[i]));
    const bool is_left_behind = is_constant(inputs[i]) && draft.spec.row_axes > 0;
    if (count == ir::product(graph.shape(output)) && !is_left_behind) continue;
    access = count == 1 && compilation.rank(inputs[i]) < rank ? Access::single : Access::broadcast;
  }
  buffers.push_back(kOutput);
  const int program = draft.build(kernels::chain_source(formula, rank));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    launches.add(program, buffers, kernels::chain_grid(formula, shapes.inputs, shapes.outputs[0]));
  });
}

}  // namespace plait::gpu::steps
