#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>

#include "graph/ir/graph.h"
#include "kernels/cpu/movement/strided.h"
#include "plugins/sdk/backend/kernel.h"

namespace plait::cpu {

static_assert(StridedLayout::kMaxRank >= ir::kMaxRank);

using Strides = std::array<std::int64_t, ir::kMaxRank>;

inline std::int64_t volume(sdk::Extents extents) {
  return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies<>());
}

inline std::int64_t element_bytes(const ir::Graph& graph, const ir::Node& node) {
  return static_cast<std::int64_t>(ir::size_of(graph.type(node.output).dtype));
}

/// The strides of a dense tensor, as one of `rank` axes sees them when it is broadcast: the axes
/// that it lacks or that have size 1 get a stride of 0. So do all axes of an empty tensor, whose
/// address may be null.
inline Strides broadcast_strides(sdk::Extents extents, std::size_t rank) {
  Strides strides{};
  std::int64_t stride = volume(extents) > 0 ? 1 : 0;
  for (std::size_t i = 1; i <= extents.size(); ++i) {
    const std::int64_t size = extents[extents.size() - i];
    strides[rank - i] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}

/// Visits the first `sizes.size()` axes of something that has `strides`.
inline StridedLayout layout_of(sdk::Extents sizes, const Strides& strides) {
  StridedLayout layout;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis)
    layout.append({sizes[axis], strides[axis]});
  return layout;
}

/// The strides of a dense tensor, in the order in which `axes` lists its axes.
inline Strides permuted_strides(sdk::Extents extents, std::span<const std::int64_t> axes) {
  const Strides stored = broadcast_strides(extents, extents.size());
  Strides strides{};
  for (std::size_t i = 0; i < axes.size(); ++i) strides[i] = stored[axes[i]];
  return strides;
}

}  // namespace plait::cpu
