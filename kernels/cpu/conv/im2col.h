#pragma once

#include "kernels/cpu/conv/window.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// Writes what the window of each pixel covers as a row of [tap y, tap x, channel], with zeros for
/// padding, and with only the given channels. A convolution is the matmul of these rows and its
/// weights.
void im2col(const Windows& windows, const float* input, Range pixels, Range channels, float* rows);

}  // namespace plait::cpu
