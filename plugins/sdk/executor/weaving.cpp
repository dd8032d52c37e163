#include "plugins/sdk/executor/weaving.h"

#include <algorithm>

namespace plait::sdk {

Weaving analyse_weaving(const Lowering& lowering, const StepSpec& step) {
  if (step.row_axes <= 0) return {0, "its kernel promises no independent rows"};
  if (!ir::constants_of(step.scalars)) return {0, "a setting depends on the request's sizes"};

  // Packed rows must all be the same width, so every axis that varies has to count rows.
  const ir::Graph& graph = lowering.graph();
  const ir::Shape& model = graph.shape(step.outputs[0]);
  int axes = 1;
  for (int axis = 0; axis < std::ssize(model); ++axis) {
    if (!model[axis].is_constant()) axes = axis + 1;
  }

  for (const auto* operands : {&step.outputs, &step.inputs}) {
    for (const ir::ValueId id : *operands) {
      if (graph.is_constant(id)) continue;
      if (graph.is_constant(lowering.root(id))) return {0, "an operand is a view of a constant"};
      const ir::Shape& shape = graph.shape(id);
      if (axes > step.row_axes || shape.size() != model.size() ||
          !ir::constants_of(std::span(shape).subspan(axes))) {
        return {0, "its rows differ in width between requests"};
      }
      if (!std::equal(shape.begin(), shape.begin() + axes, model.begin())) {
        return {0, "an operand is broadcast over the rows"};
      }
    }
  }
  return {axes, {}};
}

}  // namespace plait::sdk
