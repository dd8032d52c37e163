#include "kernels/cpu/gemm/peak.h"

#include <algorithm>
#include <chrono>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Returns the number of multiply-adds done.
std::int64_t multiply_add(float seed, float* result) {
  // More independent chains than any core has multipliers times their latency.
  constexpr int kChains = HWY_ARCH_ARM ? 24 : 12;
  constexpr std::int64_t kRounds = 100'000;
  const Vector factor = splat(seed);
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = splat(seed + static_cast<float>(i));
  for (std::int64_t round = 0; round < kRounds; ++round) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  Vector total = zero();
  for (const Vector& sum : sums) total = hn::Add(total, sum);
  *result = hn::ReduceSum(kFloats, total);
  return kRounds * kChains * kLanes;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

HWY_EXPORT(multiply_add);

}  // namespace

double measure_sustained_peak(double seconds) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (double count = 0;;) {
    float result = 0;
    count += static_cast<double>(HWY_DYNAMIC_DISPATCH(multiply_add)(0.5F, &result));
    const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
    if (elapsed >= seconds) return 2 * count / elapsed;
  }
}

double measure_peak() {
  // The best of many short runs, since some are interrupted, and the first wake the vector units.
  constexpr int kRuns = 100;
  double best = 0;
  for (int run = 0; run < kRuns; ++run) best = std::max(best, measure_sustained_peak(0));
  return best;
}

}  // namespace plait::cpu
#endif
