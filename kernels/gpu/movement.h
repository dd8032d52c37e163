// Kernels that move or make elements. Most depend only on the size of `dtype`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/gpu/layout.h"

namespace plait::gpu::kernels {

/// From x to y, the two operands of a layout of at most `rank` axes. Strides may be negative.
Source copy_source(ir::DType dtype, int rank);
Grid copy_grid(ir::DType dtype, int rank, const Layout& layout);

/// The same, through tiles in local memory, so that both sides go in order.
Source transpose_source(ir::DType dtype, int rank);
/// Nothing if tiles do not help.
std::optional<Grid> transpose_grid(int rank, const Layout& layout);

/// From x and the value to y.
Source pad_source(ir::DType dtype, int rank);
Grid pad_grid(Extents x, Extents y, Extents before, std::string_view mode);

/// To y, at most `kMaxValues` elements from `first` on, each given by its bytes.
inline constexpr std::int64_t kMaxValues = 8;
Source values_source(ir::DType dtype);
Grid values_grid(std::int64_t first, Extents values);

// These two take a `map_grid`.
Source iota_source();
/// From the key to y.
Source uniform_source(ir::DType dtype);

}  // namespace plait::gpu::kernels
