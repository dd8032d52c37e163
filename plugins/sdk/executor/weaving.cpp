#include "plugins/sdk/executor/weaving.h"

#include <algorithm>
#include <optional>

namespace plait::sdk {
namespace {

Weaving weave_all(const Lowering& lowering, const StepSpec& step) {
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

/// Along the first axis alone, with all other sizes left as they are.
std::optional<Weaving> weave_alike(const Lowering& lowering, const StepSpec& step) {
  const ir::Graph& graph = lowering.graph();
  Weaving weaving{.axes = 1};
  const auto add = [](ir::Shape& sizes, const ir::Dim& size) {
    if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
  };
  for (const ir::Dim& scalar : step.scalars) add(weaving.alike, scalar);
  for (const auto* operands : {&step.outputs, &step.inputs}) {
    for (const ir::ValueId id : *operands) {
      if (graph.is_constant(id)) continue;
      const ir::Shape& shape = graph.shape(id);
      if (graph.is_constant(lowering.root(id)) ||
          shape.size() != graph.shape(step.outputs[0]).size())
        return std::nullopt;
      add(weaving.row_counts, shape[0]);
      for (const ir::Dim& size : std::span(shape).subspan(1)) add(weaving.alike, size);
    }
  }
  std::erase_if(weaving.alike, [](const ir::Dim& size) { return size.is_constant(); });
  return weaving;
}

}  // namespace

Weaving analyse_weaving(const Lowering& lowering, const StepSpec& step, bool weaves_alike) {
  Weaving weaving = weave_all(lowering, step);
  if (weaving.axes > 0 || step.row_axes <= 0 || !weaves_alike) return weaving;
  return weave_alike(lowering, step).value_or(std::move(weaving));
}

}  // namespace plait::sdk
