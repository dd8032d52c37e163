// What the low-precision kernels share.

#if defined(PLAIT_KERNELS_CPU_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_NARROW_INL_H
#undef PLAIT_KERNELS_CPU_NARROW_INL_H
#else
#define PLAIT_KERNELS_CPU_NARROW_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/cpu/elementwise/chain.h"
#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/simd/activation-inl.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<Floats> kInts;
inline constexpr hn::RebindToUnsigned<Floats> kWords;
using Ints = hn::Vec<hn::RebindToSigned<Floats>>;

/// Highway's stand-in for the f16 instructions does not cover infinities and NaN.
inline constexpr bool kHasF16 = HWY_TARGET != HWY_SSE2 && HWY_TARGET != HWY_EMU128;

/// Without VNNI, x86 adds two products of bytes in 16 bits, and saturates. SSE2 takes Highway's
/// imitation of VNNI instead, so that the tests run every form on every x86 machine.
inline constexpr bool kQuadsSaturate = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

/// Asks for the cache line `offset` bytes on, which need not exist.
HWY_INLINE void fetch(const void* base, std::int64_t offset) {
  // A pointer may not leave its array, but an integer may.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset),
                     0, 2);
}

/// For a loop that reads `bytes` of weights in each round. The CPU alone stops at each page.
HWY_INLINE void fetch_ahead(const void* weights, std::int64_t bytes) {
  HWY_UNROLL(8)
  for (std::int64_t line = 0; line < bytes; line += 64) fetch(weights, 4096 + line);
}

/// One vector of f16, bf16, u8 or i8.
template <class T>
HWY_INLINE Vector load_widened(const T* from) {
  const auto narrow = hn::LoadU(hn::Rebind<T, Floats>(), from);
  if constexpr (std::is_integral_v<T>) {
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, narrow));
  } else if constexpr (std::is_same_v<T, hwy::float16_t> && !kHasF16) {
    const auto bits =
        hn::PromoteTo(kWords, hn::BitCast(hn::Rebind<std::uint16_t, Floats>(), narrow));
    const Vector shifted = hn::BitCast(kFloats, hn::ShiftRight<4>(hn::ShiftLeft<17>(bits)));
    const Vector size = hn::Mul(shifted, splat(0x1p112F));
    const Vector special = hn::IfThenElseZero(hn::Ge(size, splat(65536)), hn::Inf(kFloats));
    return hn::CopySignToAbs(hn::Or(size, special), hn::BitCast(kFloats, hn::ShiftLeft<16>(bits)));
  } else {
    return hn::PromoteTo(kFloats, narrow);
  }
}

inline constexpr hn::Rebind<std::uint8_t, Floats> kBytes;

HWY_INLINE Ints load_bytes(const std::uint8_t* from, AllLanes /*lanes*/) {
  return hn::PromoteTo(kInts, hn::LoadU(kBytes, from));
}

HWY_INLINE Ints load_bytes(const std::uint8_t* from, FirstLanes lanes) {
  return hn::PromoteTo(kInts, hn::LoadN(kBytes, from, lanes.count));
}

/// Quantised values less their zero point.
template <class Lanes>
HWY_INLINE Vector load_steps(const std::uint8_t* from, Lanes lanes, std::uint8_t zero_point) {
  return hn::ConvertTo(kFloats, hn::Sub(load_bytes(from, lanes), hn::Set(kInts, zero_point)));
}

/// Stores the lowest byte of each lane.
HWY_INLINE void store_bytes(Ints values, AllLanes /*lanes*/, std::uint8_t* to) {
  hn::StoreU(hn::TruncateTo(kBytes, hn::BitCast(kWords, values)), kBytes, to);
}

HWY_INLINE void store_bytes(Ints values, FirstLanes lanes, std::uint8_t* to) {
  hn::StoreN(hn::TruncateTo(kBytes, hn::BitCast(kWords, values)), kBytes, to, lanes.count);
}

/// Takes multiples of a scale to quantised values.
struct Rounding {
  /// Adding this rounds a small number to an integer, and leaves that in the lowest bits.
  static constexpr float kShifter = 0x1.8p23F;

  /// For values that are first clamped to `bounds`. The scale is above 0.
  static HWY_INLINE Rounding to(Qparams qparams, Bounds bounds) {
    const float least = -static_cast<float>(qparams.zero);
    return {splat(std::clamp(bounds.lowest / qparams.scale, least, least + 255)),
            splat(std::clamp(bounds.highest / qparams.scale, least, least + 255)),
            hn::Set(kInts, qparams.zero)};
  }

  /// The nearest whole number within the bounds, plus `kShifter`. NaN gives the lowest.
  [[nodiscard]] HWY_INLINE Vector shifted(Vector steps) const {
    const Vector raised = hn::IfThenElse(hn::Gt(steps, lowest), steps, lowest);
    return hn::Add(hn::Min(raised, highest), splat(kShifter));
  }
  [[nodiscard]] HWY_INLINE Vector rounded(Vector steps) const {
    return hn::Sub(shifted(steps), splat(kShifter));
  }
  /// For `store_bytes`.
  [[nodiscard]] HWY_INLINE Ints apply(Vector steps) const {
    return hn::Add(hn::BitCast(kInts, shifted(steps)), zero_point);
  }

  Vector lowest;
  Vector highest;
  Ints zero_point;
};

/// Stores `sums(i)`, the vector from column `column + i` on, with the bias and the residual, for
/// `count` columns. They go `offset` floats into the output.
template <class Sums>
HWY_INLINE void store_sums(const Sums& sums, const Epilogue& epilogue, float* output,
                           std::int64_t offset, std::int64_t column, std::int64_t count) {
  const float* const bias = epilogue.bias;
  const float* const residual = epilogue.residual;
  for_each_vector(count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    Vector value = sums(i);
    if (bias != nullptr) value = hn::Add(value, lanes.load(bias + column + i));
    if (residual != nullptr) value = hn::Add(value, lanes.load(residual + offset + i));
    lanes.store(value, output + offset + i);
  });
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
