// Defines what normalize.h declares. dispatch.cpp reads this file once for each target.

#include <cmath>
#include <cstdint>

#include "kernels/cpu/reduce/normalize.h"
#include "kernels/cpu/simd/math-inl.h"
#include "kernels/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

void layer_norm_rows(const LayerNorm& norm, const float* input, float* output, Range rows) {
  const std::int64_t width = norm.width;
  const float* scale = norm.scale;
  const float* shift = norm.shift;
  if (width == 0) return;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const float* from = input + row * width;
    float* to = output + row * width;
    // Two passes: E[x²] − E[x]² cancels to noise when the mean is large. For the same case the
    // mean is kept as an offset from the first element, which holds digits that one float cannot.
    // The offsets from a huge one could overflow in their sum.
    const Vector origin = splat(norm.centres && std::abs(from[0]) < 0x1p100F ? from[0] : 0);
    const auto offset = [&](std::int64_t i, auto lanes)
                            HWY_ATTR { return hn::Sub(lanes.load(from + i), origin); };
    const Vector mean = splat(norm.centres ? sum_of(width, offset) / static_cast<float>(width) : 0);
    const float squares = sum_of(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
      const Vector deviation = hn::Sub(offset(i, lanes), mean);
      return hn::Mul(deviation, deviation);
    });
    const float variance = squares / static_cast<float>(width);
    const Vector factor = splat(1 / std::sqrt(variance + norm.epsilon));
    for_each_vector(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
      Vector value = hn::Mul(hn::Sub(offset(i, lanes), mean), factor);
      if (scale != nullptr) value = hn::Mul(value, lanes.load(scale + i));
      if (shift != nullptr) value = hn::Add(value, lanes.load(shift + i));
      lanes.store(value, to + i);
    });
  }
}

/// A NaN may get lost here, but it reaches the sum of the powers.
HWY_INLINE Vector largest_of(const float* row, std::int64_t width) {
  Vector maxima = splat(-kInfinity);
  for_each_vector(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
    maxima = hn::Max(maxima, lanes.keep(lanes.load(row + i), maxima));
  });
  return hn::MaxOfLanes(kFloats, maxima);
}

void log_softmax_rows(std::int64_t width, const float* input, float* output, Range rows) {
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const float* from = input + row * width;
    const Vector largest = largest_of(from, width);
    // The largest element adds 1 to the sum, which would round away the small others.
    Vector ties = zero();
    const float others = sum_of(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
      const Vector shifted = hn::Sub(lanes.load(from + i), largest);
      const auto is_largest = hn::Eq(shifted, zero());
      ties = hn::Add(ties, lanes.keep(hn::IfThenElseZero(is_largest, splat(1)), zero()));
      return hn::IfThenZeroElse(is_largest, exp_nonpositive(shifted));
    });
    const Vector logarithm = splat(std::log1p(others + (hn::ReduceSum(kFloats, ties) - 1)));
    for_each_vector(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
      lanes.store(hn::Sub(hn::Sub(lanes.load(from + i), largest), logarithm),
                  output + row * width + i);
    });
  }
}

void softmax_rows(std::int64_t width, const float* input, float* output, Range rows) {
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const float* from = input + row * width;
    float* to = output + row * width;
    const Vector largest = largest_of(from, width);
    const float total = sum_of(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
      const Vector weight = exp_nonpositive(hn::Sub(lanes.load(from + i), largest));
      lanes.store(weight, to + i);
      return weight;
    });
    const Vector factor = splat(1 / total);
    for_each_vector(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
      lanes.store(hn::Mul(lanes.load(to + i), factor), to + i);
    });
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(layer_norm_rows);
HWY_EXPORT(softmax_rows);
HWY_EXPORT(log_softmax_rows);

void log_softmax(std::int64_t width, const float* input, float* output, Range rows) {
  HWY_DYNAMIC_DISPATCH(log_softmax_rows)(width, input, output, rows);
}

void layer_norm(const LayerNorm& norm, const float* input, float* output, Range rows) {
  HWY_DYNAMIC_DISPATCH(layer_norm_rows)(norm, input, output, rows);
}

void softmax(std::int64_t width, const float* input, float* output, Range rows) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(width, input, output, rows);
}

}  // namespace plait::cpu
#endif
