#pragma once

#include "kernels/cpu/conv/window.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

struct RowFormat {
  std::int64_t element_bytes = sizeof(float);
  /// The elements from one row to the next.
  std::int64_t stride = 0;
  /// Each byte of the image's padding.
  std::uint8_t padding = 0;
};

/// Writes what the window of each pixel covers as a row of [tap y, tap x, channel], with only the
/// given channels. A convolution is the matmul of these rows and its weights.
void im2col(const Windows& windows, const void* input, Range pixels, Range channels,
            const RowFormat& format, void* rows);

/// The same for floats, into dense rows.
inline void im2col(const Windows& windows, const float* input, Range pixels, Range channels,
                   float* rows) {
  const std::int64_t size = windows.height.taps * windows.width.taps * channels.size();
  im2col(windows, input, pixels, channels, {.stride = size}, rows);
}

}  // namespace plait::cpu
