#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/range.h"

namespace plait::cpu {

/// An axis of the IR's `resample`, or a run of axes that it leaves alone.
struct ResampledAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  const std::int64_t* indices = nullptr;  ///< [output, taps], or null if the axis stays.
  const void* weights = nullptr;          ///< The same, or null to pick single elements.
};

/// It works in lines along the last axis that has a table. An item of a line is all that follows.
struct Resampling {
  std::span<const ResampledAxis> outer;
  ResampledAxis line;
  std::int64_t item = 1;  ///< In elements
};

/// Computes the given items, numbered through all the lines of the output.
using Resampler = void (*)(const Resampling&, const void* input, void* output, Range items);

/// For elements of 1, 2, 4 or 8 bytes.
Resampler nearest_resampler(std::int64_t element_bytes);

/// For f32, f64, u8 and i8.
template <class T>
void blend_items(const Resampling& resampling, const void* input, void* output, Range items);

}  // namespace plait::cpu
