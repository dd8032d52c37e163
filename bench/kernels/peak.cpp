// The most arithmetic that one core can do: multiply-adds that touch only registers.

#include <cstdint>

#include "bench/kernels/workload.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/kernels/peak.cpp"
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

void peak(benchmark::State& state) {
  std::int64_t multiply_adds = 0;
  float value = 0.5F;
  for ([[maybe_unused]] auto iteration : state) {
    float result = 0;
    benchmark::DoNotOptimize(value);
    multiply_adds = HWY_DYNAMIC_DISPATCH(multiply_add)(value, &result);
    benchmark::DoNotOptimize(result);
  }
  bench::report_flops(state, multiply_adds);
}
BENCHMARK(peak);

}  // namespace
}  // namespace plait::cpu
#endif
