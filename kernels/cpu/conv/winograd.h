#pragma once

#include <cstdint>

#include "kernels/cpu/conv/window.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// A channels-last 3×3 convolution of stride 1, by Winograd's method. The output is cut into tiles
/// of `side` × `side` pixels. Each takes one product for each of (side + 2)² points, where the
/// direct method takes nine for each pixel: 4 times fewer for side 4, and 2.25 for side 2.
///
/// With side 2 an output depends only on its window, and small whole numbers give exact results.
/// With side 4 the whole tile's inputs enter its rounding error.
///
/// A batch of tiles goes through three stages in turn, with one scratch area between them.
struct Winograd {
  std::int64_t side = 2;  ///< 2 or 4.
  Windows windows;
  std::int64_t filters = 0;
  const float* weights = nullptr;  ///< From `pack_winograd_weights`.
  const float* input = nullptr;
  float* output = nullptr;
  Epilogue epilogue;
  /// The packed weights for `im2col`' rows. The transforms turn infinity into NaN and can
  /// overflow, so a pixel whose sums are not all finite is computed again with these. With side 2,
  /// so is one whose window holds an outlier.
  const float* direct_weights = nullptr;
};

constexpr std::int64_t winograd_points(std::int64_t side) { return (side + 2) * (side + 2); }

/// The number of tiles in one image.
constexpr std::int64_t winograd_tiles(std::int64_t side, const Windows& windows) {
  return ceil_div(windows.height.output, side) * ceil_div(windows.width.output, side);
}

/// Turns [filters, channels, 3, 3] weights into one packed channels × filters matrix for each
/// point.
void pack_winograd_weights(std::int64_t side, const float* weights, std::int64_t filters,
                           std::int64_t channels, float* packed);

/// The floats of scratch memory for a batch of `tiles` tiles.
std::int64_t winograd_scratch_size(std::int64_t side, std::int64_t channels, std::int64_t filters,
                                   std::int64_t tiles);

/// The first stage, for the `tiles` among `batch`.
void winograd_transform_input(const Winograd& conv, Range batch, Range tiles, float* scratch);

/// The second, for some of the points.
void winograd_multiply(const Winograd& conv, Range batch, Range points, float* scratch);

/// The third, for the `tiles` among `batch`.
void winograd_transform_output(const Winograd& conv, Range batch, Range tiles,
                               const float* scratch);

}  // namespace plait::cpu
