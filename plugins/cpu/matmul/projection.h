#pragma once

#include <algorithm>
#include <span>

#include "plugins/cpu/epilogue.h"

namespace plait::cpu {

/// One of the constant matrices that a step multiplies its input by. Each has its own output.
struct Projection {
  Weights weights;
  std::int64_t columns = 0;
  FusedEpilogue epilogue;
};

/// Calls `body(index, its own panels)` for each projection that has some of `panels`, which count
/// through all of them as though they were one matrix. They may count `at_once` panels as one.
template <class Body>
void for_each_projection(std::span<const Projection> projections, Range panels, const Body& body,
                         std::int64_t at_once = 1) {
  for (std::size_t i = 0; i < projections.size(); ++i) {
    const std::int64_t count = ceil_div(panel_count(projections[i].columns), at_once);
    const Range own{std::max<std::int64_t>(panels.begin, 0), std::min(panels.end, count)};
    if (own.size() > 0) body(i, own);
    panels = {panels.begin - count, panels.end - count};
  }
}

/// `StepSpec::in_place` for a matmul: its residual, the last input, unless it also multiplies that.
inline int residual_input(const Compilation& compilation, const FusedGemm& fused,
                          const sdk::StepSpec& spec) {
  const std::optional<ir::ValueId> residual = fused.epilogue.residual;
  const bool is_free = residual && compilation.lowering.root(*residual) !=
                                       compilation.lowering.root(fused.node->inputs[0]);
  return is_free ? static_cast<int>(spec.inputs.size()) - 1 : -1;
}

/// Up to this many rows, the time of a matmul goes in reading its weights.
inline constexpr std::int64_t kFewTurningRows = 3;

/// Calls `body(panels)`, or if `backwards`, for a few at a time from the end. A loop that turns
/// round at each step starts with the weights that are still in the cache.
template <class Body>
void in_turns(Range panels, bool backwards, const Body& body) {
  constexpr std::int64_t kPanels = 4;
  for (std::int64_t end = panels.end, begin = 0; end > panels.begin; end = begin) {
    begin = backwards ? end - 1 - (end - 1 - panels.begin) % kPanels : panels.begin;
    body(Range{begin, end});
  }
}

}  // namespace plait::cpu
