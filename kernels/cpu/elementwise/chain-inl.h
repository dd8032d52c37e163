// Defines the vector routines and what activation.h declares. dispatch.cpp reads this file once for
// each target.

#include <hwy/contrib/math/math-inl.h>
#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/cpu/elementwise/routines.h"
#include "kernels/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <Vector (*function)(Vector)>
void unary(const void* first, const void* /*second*/, const void* /*third*/, void* result,
           std::int64_t count) {
  const auto* from = static_cast<const float*>(first);
  auto* to = static_cast<float*>(result);
  for_each_vector(count, [&](std::int64_t i, auto lanes)
                             HWY_ATTR { lanes.store(function(lanes.load(from + i)), to + i); });
}

template <Vector (*function)(Vector, Vector)>
void binary(const void* first, const void* second, const void* /*third*/, void* result,
            std::int64_t count) {
  const auto* a = static_cast<const float*>(first);
  const auto* b = static_cast<const float*>(second);
  auto* to = static_cast<float*>(result);
  for_each_vector(count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    lanes.store(function(lanes.load(a + i), lanes.load(b + i)), to + i);
  });
}

HWY_INLINE Vector sum(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector difference(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector times(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector quotient(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector at_least(Vector a, Vector b) { return hn::IfThenElse(hn::Lt(b, a), a, b); }
HWY_INLINE Vector negative(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector magnitude(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector rounded_down(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector rounded_up(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector rounded(Vector x) { return hn::Round(x); }
HWY_INLINE Vector square_root(Vector x) { return hn::Sqrt(x); }

/// Highway's functions are accurate up to a size, and the C library takes the rest.
template <bool kSine>
HWY_INLINE Vector wave(Vector x) {
  constexpr float kLargest = HWY_NATIVE_FMA ? 39000 : 200;
  const Vector near =
      kSine ? hn::IfThenElse(hn::Eq(x, splat(0)), x, hn::Sin(kFloats, x)) : hn::Cos(kFloats, x);
  if (hn::AllTrue(kFloats, hn::Le(hn::Abs(x), splat(kLargest)))) return near;
  std::array<float, kLanes> angles;
  std::array<float, kLanes> results;
  store(x, angles.data());
  store(near, results.data());
  for (std::size_t i = 0; i < angles.size(); ++i) {
    if (std::abs(angles[i]) <= kLargest) continue;
    results[i] = kSine ? std::sin(angles[i]) : std::cos(angles[i]);
  }
  return load(results.data());
}

ChainRoutine find_routine(ChainOp op) {
  switch (op) {
    case ChainOp::add: return binary<sum>;
    case ChainOp::sub: return binary<difference>;
    case ChainOp::mul: return binary<times>;
    case ChainOp::div: return binary<quotient>;
    case ChainOp::min: return binary<minimum>;
    case ChainOp::max: return binary<maximum>;
    case ChainOp::at_least: return binary<at_least>;
    case ChainOp::neg: return unary<negative>;
    case ChainOp::abs: return unary<magnitude>;
    case ChainOp::floor: return unary<rounded_down>;
    case ChainOp::ceil: return unary<rounded_up>;
    case ChainOp::round: return unary<rounded>;
    case ChainOp::sqrt: return unary<square_root>;
    case ChainOp::exp: return unary<exp>;
    case ChainOp::log: return unary<log>;
    case ChainOp::sin: return unary<wave<true>>;
    case ChainOp::cos: return unary<wave<false>>;
    case ChainOp::atan: return unary<atan>;
    case ChainOp::erf: return unary<erf>;
    case ChainOp::tanh: return unary<tanh>;
    case ChainOp::sigmoid: return unary<sigmoid>;
    case ChainOp::relu: return unary<relu>;
    case ChainOp::gelu_erf: return unary<gelu_erf>;
    case ChainOp::gelu_tanh: return unary<gelu_tanh>;
    default: return nullptr;
  }
}

void map_formula(const Formula& given, float* data, std::int64_t rows, std::int64_t columns,
                 std::int64_t stride) {
  const Formula formula = given;
  if (columns == stride) columns *= std::exchange(rows, 1);
  const auto within = [](Vector x, Bounds bounds) HWY_ATTR {
    return clamp(x, splat(bounds.lowest), splat(bounds.highest));
  };
  const auto map = [&](const auto& core) HWY_ATTR {
    if (formula.scale == 1 && formula.shift == 0 && formula.bounds == Bounds())
      return map_in_place(core, data, rows, columns, stride);
    const auto whole = [&](Vector x) HWY_ATTR {
      return within(hn::MulAdd(core(x), splat(formula.scale), splat(formula.shift)),
                    formula.bounds);
    };
    map_in_place(whole, data, rows, columns, stride);
  };
  const Vector slope = splat(formula.slope);
  switch (formula.core) {
    case Formula::Core::identity: return map([](Vector x) HWY_ATTR { return x; });
    case Formula::Core::leaky:
      return map([&](Vector x)
                     HWY_ATTR { return hn::MaskedMulOr(x, hn::Lt(x, zero()), x, slope); });
    case Formula::Core::hard_gate:
      return map([&](Vector x) HWY_ATTR {
        return hn::Mul(x, within(hn::MulAdd(x, slope, splat(formula.offset)), formula.gate));
      });
    case Formula::Core::silu:
      return map([&](Vector x) HWY_ATTR { return hn::Mul(x, sigmoid(hn::Mul(x, slope))); });
  }
}

void activate_array(Activation activation, float* data, std::int64_t count) {
  activate(activation, data, 1, count, count);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(activate_array);
HWY_EXPORT(find_routine);
HWY_EXPORT(map_formula);

void apply_activation(Activation activation, float* data, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate_array)(activation, data, count);
}

void apply_formula(const Formula& formula, float* data, std::int64_t rows, std::int64_t columns,
                   std::int64_t stride) {
  HWY_DYNAMIC_DISPATCH(map_formula)(formula, data, rows, columns, stride);
}

ChainRoutine vector_routine(ChainOp op) { return HWY_DYNAMIC_DISPATCH(find_routine)(op); }

}  // namespace plait::cpu
#endif
