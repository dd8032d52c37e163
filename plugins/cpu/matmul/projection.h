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

}  // namespace plait::cpu
