// Defines what convert.h declares. dispatch_low_precision.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/simd/low_precision-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void convert_vector(const T* from, float* to) {
  store(load_widened(from), to);
}

template <class T>
HWY_INLINE void convert_vector(const float* from, T* to) {
  const hn::Rebind<T, Floats> tag;
  if constexpr (std::is_integral_v<T>) {
    const Vector value = load(from);
    const Ints whole = hn::ConvertTo(
        kInts, hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(value), value), splat(-256), splat(256)));
    hn::StoreU(hn::DemoteTo(tag, whole), tag, to);
  } else if constexpr (std::is_same_v<T, hwy::float16_t> && !kHasF16) {
    std::copy_n(from, kLanes, reinterpret_cast<_Float16*>(to));
  } else {
    hn::StoreU(hn::DemoteTo(tag, load(from)), tag, to);
  }
}

template <class From, class To>
void convert(const void* source, void* target, Range elements) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  std::int64_t i = elements.begin;
  for (; i + kLanes <= elements.end; i += kLanes) convert_vector(from + i, to + i);
  if (i == elements.end) return;
  std::array<From, kLanes> rest{};
  std::array<To, kLanes> converted{};
  std::copy(from + i, from + elements.end, rest.begin());
  convert_vector(rest.data(), converted.data());
  std::copy_n(converted.begin(), elements.end - i, to + i);
}

void widen_elements(Narrow type, const void* from, float* to, Range elements) {
  switch (type) {
    case Narrow::f16: return convert<hwy::float16_t, float>(from, to, elements);
    case Narrow::bf16: return convert<hwy::bfloat16_t, float>(from, to, elements);
    case Narrow::u8: return convert<std::uint8_t, float>(from, to, elements);
    case Narrow::i8: return convert<std::int8_t, float>(from, to, elements);
  }
}

void narrow_elements(Narrow type, const float* from, void* to, Range elements) {
  switch (type) {
    case Narrow::f16: return convert<float, hwy::float16_t>(from, to, elements);
    case Narrow::bf16: return convert<float, hwy::bfloat16_t>(from, to, elements);
    case Narrow::u8: return convert<float, std::uint8_t>(from, to, elements);
    case Narrow::i8: return convert<float, std::int8_t>(from, to, elements);
  }
}

void quantize_elements(Qparams qparams, const float* from, std::uint8_t* to, std::int64_t count) {
  const Rounding rounding = Rounding::to({.zero = qparams.zero}, {});
  for_each_vector(count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    store_bytes(rounding.apply(hn::Div(lanes.load(from + i), splat(qparams.scale))), lanes, to + i);
  });
}

void dequantize_elements(Qparams qparams, const std::uint8_t* from, float* to, std::int64_t count) {
  for_each_vector(count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(load_steps(from + i, lanes, qparams.zero), splat(qparams.scale)), to + i);
  });
}

Extremes find_extremes(const float* data, Range elements) {
  Vector lowest = zero();
  Vector highest = zero();
  auto unordered = hn::MaskFalse(kFloats);
  const auto take = [&](Vector a, Vector b) HWY_ATTR {
    lowest = hn::Min(lowest, hn::Min(a, b));
    highest = hn::Max(highest, hn::Max(a, b));
    unordered = hn::Or(unordered, hn::IsEitherNaN(a, b));
  };
  std::int64_t done = elements.begin;
  for (; done + 2 * kLanes <= elements.end; done += 2 * kLanes)
    take(load(data + done), load(data + done + kLanes));
  for_each_vector(elements.end - done, [&](std::int64_t i, auto lanes)
                                           HWY_ATTR { take(lanes.load(data + done + i), zero()); });
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (!hn::AllFalse(kFloats, unordered)) return {kNan, kNan};
  return {hn::ReduceMin(kFloats, lowest), hn::ReduceMax(kFloats, highest)};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(widen_elements);
HWY_EXPORT(narrow_elements);
HWY_EXPORT(find_extremes);
HWY_EXPORT(quantize_elements);
HWY_EXPORT(dequantize_elements);

void quantize(Qparams qparams, const float* from, std::uint8_t* to, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize_elements)(qparams, from, to, count);
}

void dequantize(Qparams qparams, const std::uint8_t* from, float* to, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize_elements)(qparams, from, to, count);
}

void widen(Narrow type, const void* from, float* to, Range elements) {
  HWY_DYNAMIC_DISPATCH(widen_elements)(type, from, to, elements);
}

void narrow(Narrow type, const float* from, void* to, Range elements) {
  HWY_DYNAMIC_DISPATCH(narrow_elements)(type, from, to, elements);
}

Extremes extremes_of(const float* data, Range elements) {
  return HWY_DYNAMIC_DISPATCH(find_extremes)(data, elements);
}

}  // namespace plait::cpu
#endif
