#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/range.h"

namespace plait::cpu {

/// As the IR's `grid_sample`.
struct GridSample {
  enum class Padding : std::uint8_t { zeros, border, reflection };

  /// Along each axis: 1 for the nearest pixel, 2 for linear and 4 for cubic interpolation.
  std::int64_t taps = 1;
  Padding padding = Padding::zeros;
  bool aligned = false;
  bool in_pixels = false;
  std::int64_t channels = 0;
  std::int64_t points = 0;
  std::vector<std::int64_t> sizes;
};

/// Computes all channels of the given points, numbered through the whole batch.
void grid_sample(const GridSample& sampling, const float* images, const float* coordinates,
                 float* output, Range points);

}  // namespace plait::cpu
