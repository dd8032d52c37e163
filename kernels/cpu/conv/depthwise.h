#pragma once

#include <cstdint>

#include "kernels/cpu/conv/window.h"
#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// A channels-last convolution in which each filter reads one channel.
struct Depthwise {
  Windows windows;
  std::int64_t filters = 0;
  const float* weights = nullptr;  ///< Taps × filters.
  /// The channel of each filter, padded with zeros to whole panels; null where filter i reads
  /// channel i.
  const std::int32_t* sources = nullptr;
  const float* input = nullptr;
  float* output = nullptr;
  Epilogue epilogue;
};

void convolve_depthwise(const Depthwise& conv, Range pixels);

/// The same from bytes to bytes, where filter i reads channel i. The weights and the bias take
/// multiples of the input's scale to those of the output's.
struct QuantizedDepthwise {
  Windows windows;
  const float* weights = nullptr;
  const float* bias = nullptr;
  const std::uint8_t* input = nullptr;
  std::uint8_t input_zero = 0;
  std::uint8_t* output = nullptr;
  Qparams output_qparams;
  /// For the real results.
  Bounds bounds;
};

void convolve_depthwise(const QuantizedDepthwise& conv, Range pixels);

}  // namespace plait::cpu
