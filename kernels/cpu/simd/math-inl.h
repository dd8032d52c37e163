// Functions of vectors. Each passes a NaN on, and treats infinities as its definition does. The
// polynomials are minimax fits, with coefficients from the constant term upwards.

#if defined(PLAIT_KERNELS_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_MATH_INL_H
#undef PLAIT_KERNELS_CPU_MATH_INL_H
#else
#define PLAIT_KERNELS_CPU_MATH_INL_H
#endif

#include <limits>
#include <numbers>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Adding this to a small number rounds it to an integer, and leaves that integer plus the
/// exponent's bias in the low bits.
inline constexpr float kExponentShifter = 12582912.0F + 127.0F;

// ln 2 in two parts, the first short enough for its product with an exponent to be exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

template <typename... Higher>
HWY_INLINE Vector polynomial(Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// 2ⁿ, from n + kExponentShifter with n in [−126, 127].
HWY_INLINE Vector power_of_two(Vector shifted) {
  const hn::RebindToUnsigned<Floats> bits;
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
}

/// exp(x − n ln 2), where n is the integer nearest to x / ln 2.
HWY_INLINE Vector exp_of_remainder(Vector x, Vector n) {
  const Vector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  return polynomial(r, 1.0F, 1.0F, 0.49999994F, 0.166664302F, 0.0416680053F, 0.00837418903F,
                    0.00138436363F);
}

/// exp(x) for x ≤ 0, with zero in place of results that would be subnormal.
HWY_INLINE Vector exp_nonpositive(Vector x) {
  const Vector shifted =
      hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kExponentShifter));
  const Vector n = hn::Sub(shifted, splat(kExponentShifter));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87.3F)),
                            hn::Mul(exp_of_remainder(x, n), power_of_two(shifted)));
}

HWY_INLINE Vector maximum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

HWY_INLINE Vector minimum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

/// For bounds that are not NaN. On x86 each side is one instruction.
HWY_INLINE Vector clamp(Vector x, Vector lowest, Vector highest) {
  const Vector raised = hn::IfThenElse(hn::Gt(lowest, x), lowest, x);
  return hn::IfThenElse(hn::Lt(highest, raised), highest, raised);
}

HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, zero()), x); }

HWY_INLINE Vector exp(Vector x) {
  const Vector bounded = minimum(maximum(x, splat(-105.0F)), splat(89.0F));
  const Vector shifter = splat(kExponentShifter);
  const Vector n =
      hn::Sub(hn::MulAdd(bounded, splat(std::numbers::log2e_v<float>), shifter), shifter);
  // 2ⁿ in two factors, since it may be out of range when the result is not.
  const Vector first = hn::MulAdd(n, splat(0.5F), shifter);
  const Vector second = hn::Add(hn::Sub(n, hn::Sub(first, shifter)), shifter);
  return hn::Mul(hn::Mul(exp_of_remainder(bounded, n), power_of_two(first)), power_of_two(second));
}

HWY_INLINE Vector log(Vector x) {
  const hn::RebindToSigned<Floats> bits;
  const auto subnormal = hn::Lt(x, splat(std::numeric_limits<float>::min()));
  const auto raw = hn::BitCast(bits, hn::IfThenElse(subnormal, hn::Mul(x, splat(0x1p24F)), x));
  // x is 2ⁿ (1 + f), with 1 + f between √½ and √2.
  const auto power = hn::ShiftRight<23>(hn::Sub(raw, hn::Set(bits, 0x3F3504F3)));
  const Vector f =
      hn::Sub(hn::BitCast(kFloats, hn::Sub(raw, hn::ShiftLeft<23>(power))), splat(1.0F));
  const Vector n = hn::Sub(hn::ConvertTo(kFloats, power), hn::IfThenElseZero(subnormal, splat(24)));
  // log(1 + f) is 2 atanh s, and 2s is f − sf.
  const Vector s = hn::Div(f, hn::Add(f, splat(2.0F)));
  const Vector square = hn::Mul(s, s);
  const Vector series = polynomial(square, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Vector rest = hn::MulAdd(s, hn::MulSub(series, square, f), f);
  const Vector result = hn::MulAdd(n, splat(kLn2High), hn::MulAdd(n, splat(kLn2Low), rest));
  // The root is right for infinity, NaN and negative numbers.
  const Vector special = hn::IfThenElse(hn::Eq(x, zero()), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(hn::Gt(x, zero()), hn::Lt(x, splat(kInfinity))), result, special);
}

HWY_INLINE Vector sigmoid(Vector x) {
  // From 20 on the result rounds to 1.
  const Vector power = hn::Neg(hn::IfThenElse(hn::Lt(splat(20.0F), x), splat(20.0F), x));
  const Vector shifted =
      hn::MulAdd(power, splat(std::numbers::log2e_v<float>), splat(kExponentShifter));
  const Vector n = hn::Sub(shifted, splat(kExponentShifter));
  const Vector sum = hn::MulAdd(exp_of_remainder(power, n), power_of_two(shifted), splat(1.0F));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87.3F)), hn::Div(splat(1.0F), sum));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector series =
      polynomial(square, -0.333332837F, 0.133314908F, -0.0537434779F, 0.0206505209F, -0.005716966F);
  const Vector near_zero = hn::MulAdd(hn::Mul(series, square), size, size);
  const Vector small = exp_nonpositive(hn::Mul(size, splat(-2.0F)));
  const Vector far = hn::Div(hn::Sub(splat(1.0F), small), hn::Add(splat(1.0F), small));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(0.625F)), near_zero, far), x);
}

HWY_INLINE Vector atan(Vector x) {
  // Past tan(3π/8) it is π/2 less that of the reciprocal, and past tan(π/8) it is π/4 plus that of
  // (x - 1) / (x + 1). What is left needs few terms of the series.
  const Vector size = hn::Abs(x);
  const Vector one = splat(1.0F);
  const auto is_large = hn::Gt(size, splat(std::numbers::sqrt2_v<float> + 1));
  const auto is_middle = hn::Gt(size, splat(std::numbers::sqrt2_v<float> - 1));
  const auto pick = [&](Vector large, Vector middle, Vector small) HWY_ATTR {
    return hn::IfThenElse(is_large, large, hn::IfThenElse(is_middle, middle, small));
  };
  const Vector t =
      hn::Div(pick(hn::Neg(one), hn::Sub(size, one), size), pick(size, hn::Add(size, one), one));
  const Vector square = hn::Mul(t, t);
  const Vector series = polynomial(square, -1.0F / 3, 1.0F / 5, -1.0F / 7, 1.0F / 9, -1.0F / 11,
                                   1.0F / 13, -1.0F / 15, 1.0F / 17);
  constexpr float kQuarter = std::numbers::pi_v<float> / 4;
  const Vector start = pick(splat(2 * kQuarter), splat(kQuarter), zero());
  return hn::CopySign(hn::Add(start, hn::MulAdd(hn::Mul(series, square), t, t)), x);
}

/// The chance that a standard normal variable exceeds x ≥ 0, within 1e-7, as 2 to a polynomial.
HWY_INLINE Vector normal_tail(Vector x) {
  const Vector exponent =
      polynomial(x, -1.0F, -1.15110898F, -0.459173739F, -0.0526117198F, 0.00724609941F,
                 -0.000287606556F, -0.000119848155F, 2.46834952e-05F, -1.55389e-06F);
  const Vector shifted = hn::Add(exponent, splat(kExponentShifter));
  const Vector fraction = hn::Sub(exponent, hn::Sub(shifted, splat(kExponentShifter)));
  const Vector mantissa = polynomial(fraction, 1.0F, 0.693147004F, 0.240222424F, 0.0555073395F,
                                     0.00967152044F, 0.00132647459F);
  return hn::IfThenZeroElse(hn::Gt(x, splat(5.6F)), hn::Mul(mantissa, power_of_two(shifted)));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near_zero =
      hn::Mul(size, polynomial(hn::Mul(x, x), 1.12837911F, -0.376125336F, 0.112822294F,
                               -0.0267819483F, 0.00501621468F, -0.000611121941F));
  const Vector tail = normal_tail(hn::Mul(size, splat(std::numbers::sqrt2_v<float>)));
  const Vector far = hn::NegMulAdd(splat(2.0F), tail, splat(1.0F));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(0.9F)), near_zero, far), x);
}

HWY_INLINE Vector gelu_erf(Vector x) {
  const Vector tail = normal_tail(hn::Abs(x));
  return hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(splat(1.0F), tail)));
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  // (1 + tanh u) / 2 is sigmoid(2u), which does not cancel for negative u.
  constexpr float kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), kSlope, kSlope * 0.044715F))));
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
