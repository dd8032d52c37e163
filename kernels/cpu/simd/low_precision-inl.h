// What the low-precision kernels share.

#if defined(PLAIT_KERNELS_CPU_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_NARROW_INL_H
#undef PLAIT_KERNELS_CPU_NARROW_INL_H
#else
#define PLAIT_KERNELS_CPU_NARROW_INL_H
#endif

#include <cstdint>
#include <type_traits>

#include "kernels/cpu/elementwise/chain.h"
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

/// The rest of the epilogue, for rows that `store_sums` has written.
inline void finish_sums(const Epilogue& epilogue, float* data, std::int64_t rows,
                        std::int64_t columns, std::int64_t stride) {
  activate(epilogue.activation, data, rows, columns, stride);
  if (epilogue.fused_activation != nullptr)
    epilogue.fused_activation->apply(data, rows, columns, stride);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
