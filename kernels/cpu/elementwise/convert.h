#pragma once

#include <cstdint>

#include "kernels/cpu/range.h"

namespace plait::cpu {

enum class Narrow : std::uint8_t { f16, bf16, u8, i8 };

void widen(Narrow type, const void* from, float* to, Range elements);

/// Rounds to nearest for the real types. For the integers it truncates and saturates, and NaN gives
/// 0. If `elements` start at 0, `to` may be `from`.
void narrow(Narrow type, const float* from, void* to, Range elements);

struct Extremes {
  float lowest = 0;
  float highest = 0;
};

/// The extremes of 0 and the elements. Both are NaN if any element is.
Extremes extremes_of(const float* data, Range elements);

}  // namespace plait::cpu
