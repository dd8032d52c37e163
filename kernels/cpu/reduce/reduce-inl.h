// Defines what reduce.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/elementwise/scalar.h"
#include "kernels/cpu/reduce/reduce.h"
#include "kernels/cpu/simd/math-inl.h"
#include "kernels/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

void sum_columns(const AxisSum& sum, const float* input, float* output, std::int64_t columns) {
  for_each_vector(columns, [&](std::int64_t column, auto lanes) HWY_ATTR {
    Vector total = zero();
    for (std::int64_t first = 0; first < sum.terms; first += kTermsPerRun) {
      Vector run = zero();
      for (std::int64_t i = first; i < std::min(first + kTermsPerRun, sum.terms); ++i) {
        run = hn::Add(run, lanes.load(input + i * sum.inner + column));
      }
      total = hn::Add(total, run);
    }
    lanes.store(hn::Div(total, splat(sum.divisor)), output + column);
  });
}

void sum_elements(const AxisSum& sum, const float* input, float* output, Range elements) {
  for (std::int64_t element = elements.begin; element < elements.end;) {
    if (sum.inner == 1) {
      const float* row = input + element * sum.terms;
      const auto term = [&](std::int64_t i, auto lanes) HWY_ATTR { return lanes.load(row + i); };
      output[element++] = sum_of(sum.terms, term) / sum.divisor;
    } else {
      const std::int64_t column = element % sum.inner;
      const std::int64_t count = std::min(sum.inner - column, elements.end - element);
      sum_columns(sum, input + (element - column) * sum.terms + column, output + element, count);
      element += count;
    }
  }
}

/// The greatest term times `sign`, times `sign`: the least term for a sign of -1.
void extreme_elements(float sign, const AxisSum& shape, const float* input, float* output,
                      Range elements) {
  const Vector signs = splat(sign);
  for (std::int64_t element = elements.begin; element < elements.end;) {
    const std::int64_t column = element % shape.inner;
    const std::int64_t first = (element - column) * shape.terms + column;
    const std::int64_t count = std::min(shape.inner - column, elements.end - element);
    if (shape.inner == 1) {
      Vector best = splat(-kInfinity);
      for_each_vector(shape.terms, [&](std::int64_t i, auto lanes) HWY_ATTR {
        best = maximum(lanes.keep(hn::Mul(lanes.load(input + first + i), signs), best), best);
      });
      std::array<float, kLanes> candidates;
      store(best, candidates.data());
      float result = -kInfinity;
      for (const float candidate : candidates) result = larger(result, candidate);
      output[element] = result * sign;
    } else {
      for_each_vector(count, [&](std::int64_t j, auto lanes) HWY_ATTR {
        Vector best = splat(-kInfinity);
        for (std::int64_t i = 0; i < shape.terms; ++i) {
          best = maximum(hn::Mul(lanes.load(input + first + i * shape.inner + j), signs), best);
        }
        lanes.store(hn::Mul(best, signs), output + element + j);
      });
    }
    element += count;
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(sum_elements);
HWY_EXPORT(extreme_elements);

void min_axis(const AxisSum& shape, const float* input, float* output, Range elements) {
  HWY_DYNAMIC_DISPATCH(extreme_elements)(-1, shape, input, output, elements);
}

void max_axis(const AxisSum& shape, const float* input, float* output, Range elements) {
  HWY_DYNAMIC_DISPATCH(extreme_elements)(1, shape, input, output, elements);
}

void sum_axis(const AxisSum& sum, const float* input, float* output, Range elements) {
  HWY_DYNAMIC_DISPATCH(sum_elements)(sum, input, output, elements);
}

}  // namespace plait::cpu
#endif
