#pragma once

#include <cstdint>

#include "kernels/cpu/range.h"

namespace plait::cpu {

enum class Narrow : std::uint8_t { f16, bf16, u8, i8 };

void widen(Narrow type, const void* from, float* to, Range elements);

/// Rounds to nearest for the real types. For the integers it truncates and saturates, and NaN gives
/// 0. If `elements` start at 0, `to` may be `from`.
void narrow(Narrow type, const float* from, void* to, Range elements);

/// A u8 `q` stands for (q − zero) × scale.
struct Qparams {
  float scale = 1;
  std::uint8_t zero = 0;

  bool operator==(const Qparams&) const = default;
};

/// As the IR's operators of these names. NaN gives 0.
void quantize(Qparams qparams, const float* from, std::uint8_t* to, std::int64_t count);
void dequantize(Qparams qparams, const std::uint8_t* from, float* to, std::int64_t count);

struct Extremes {
  float lowest = 0;
  float highest = 0;
};

/// The extremes of 0 and the elements. Both are NaN if any element is.
Extremes extremes_of(const float* data, Range elements);

}  // namespace plait::cpu
