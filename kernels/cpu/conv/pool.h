#pragma once

#include <cstdint>

#include "kernels/cpu/conv/window.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

enum class Pooling : std::uint8_t {
  max,
  average,               ///< Over the taps inside the image.
  average_with_padding,  ///< Over those inside the image or its padding, which counts as zeros.
};

/// Computes the given pixels of the channels-last output.
void pool(Pooling pooling, const Windows& windows, const float* input, float* output, Range pixels);

/// The maxima of bytes. A window on padding alone gives 0.
void pool_bytes(const Windows& windows, const std::uint8_t* input, std::uint8_t* output,
                Range pixels);

}  // namespace plait::cpu
