#pragma once

#include <cstdint>

#include "kernels/cpu/range.h"

namespace plait::cpu {

/// Sums a dense array of [outer, terms, inner] over its middle axis, and divides by `divisor`.
struct AxisSum {
  std::int64_t terms = 0;
  std::int64_t inner = 1;
  float divisor = 1;
};

/// Computes the given elements of the [outer, inner] output.
void sum_axis(const AxisSum& sum, const float* input, float* output, Range elements);

/// Likewise the least and the greatest term. They pass NaN on, and take no divisor.
void min_axis(const AxisSum& shape, const float* input, float* output, Range elements);
void max_axis(const AxisSum& shape, const float* input, float* output, Range elements);

}  // namespace plait::cpu
