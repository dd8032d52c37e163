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
/// through all of them as though they were one matrix.
template <class Body>
void for_each_projection(std::span<const Projection> projections, Range panels, const Body& body) {
  for (std::size_t i = 0; i < projections.size(); ++i) {
    const std::int64_t count = panel_count(projections[i].columns);
    const Range own{std::max<std::int64_t>(panels.begin, 0), std::min(panels.end, count)};
    if (own.size() > 0) body(i, own);
    panels = {panels.begin - count, panels.end - count};
  }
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
