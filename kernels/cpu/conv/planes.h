// Windows over images whose channels come first, so that each channel is a plane of its own.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/conv/pool.h"
#include "kernels/cpu/conv/window.h"

namespace plait::cpu {

/// Depth, height and width. The lines of the output, along the width, are numbered through all the
/// planes.
using PlaneWindows = std::array<WindowAxis, 3>;

void pool_planes(Pooling pooling, const PlaneWindows& windows, const float* input, float* output,
                 Range lines);

/// As the IR's `max_pool_indices`.
void find_maxima(const PlaneWindows& windows, const float* input, std::int64_t* output,
                 Range lines);

/// Sums the columns [taps, windows] of each plane into the image that the windows slide over.
void col2im(const PlaneWindows& windows, const float* columns, float* images, Range planes);

}  // namespace plait::cpu
