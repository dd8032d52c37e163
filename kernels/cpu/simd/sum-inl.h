// The sum of an array, in an order that depends on its length only.

#if defined(PLAIT_KERNELS_CPU_SUM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_SUM_INL_H
#undef PLAIT_KERNELS_CPU_SUM_INL_H
#else
#define PLAIT_KERNELS_CPU_SUM_INL_H
#endif

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// A running sum in f32 takes this many terms before it is added to a total, which keeps the
/// rounding error of long sums small.
inline constexpr std::int64_t kTermsPerRun = 256;

/// Sums `term(offset, lanes)` over the vectors of an array of `count` floats.
template <typename Term>
HWY_INLINE float sum_of(std::int64_t count, const Term& term) {
  constexpr std::int64_t kChains = 4;
  constexpr std::int64_t kRun = kTermsPerRun * kChains * kLanes;
  double total = 0;
  for (std::int64_t offset = 0; offset < count;) {
    const std::int64_t end = std::min(offset + kRun, count);
    Vector sums[kChains] = {zero(), zero(), zero(), zero()};
    for (; offset + kChains * kLanes <= end; offset += kChains * kLanes) {
      HWY_UNROLL(4)
      for (int i = 0; i < kChains; ++i) {
        sums[i] = hn::Add(sums[i], term(offset + i * kLanes, AllLanes{}));
      }
    }
    for_each_vector(end - offset, [&](std::int64_t i, auto lanes) HWY_ATTR {
      sums[0] = hn::Add(sums[0], lanes.keep(term(offset + i, lanes), zero()));
    });
    total += hn::ReduceSum(kFloats, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
    offset = end;
  }
  return static_cast<float>(total);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
