#include <array>
#include <limits>
#include <numbers>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

template <Op kOp>
Expr variadic(Operation& op) {
  const std::vector<Expr> inputs = op.inputs();
  Expr result = inputs[0];
  for (std::size_t i = 1; i < inputs.size(); ++i) result = make(kOp, {result, inputs[i]});
  return result;
}

Expr mean(Operation& op) {
  const std::vector<Expr> inputs = op.inputs();
  Expr sum = widened(inputs[0]);
  for (std::size_t i = 1; i < inputs.size(); ++i) sum = sum + widened(inputs[i]);
  return cast(sum / static_cast<double>(inputs.size()), inputs[0].dtype());
}

/// For functions that ONNX also defines on integers.
template <Op kOp>
Expr on_reals(Operation& op) {
  const Expr x = op.input(0);
  return cast(make(kOp, {ir::is_float(x.dtype()) ? x : cast(x, DType::f64)}), x.dtype());
}

Expr power(Operation& op) {
  const Expr base = op.input(0);
  const Expr exponent = right_operand(op);
  const DType dtype = base.dtype();
  if (exponent.dtype() == dtype) return make(Op::pow, {base, exponent});
  // The type in which both operands keep their values.
  DType common = DType::f64;
  if (!ir::is_float(dtype) && !ir::is_float(exponent.dtype())) {
    common = DType::i64;
  } else if (ir::is_float(dtype) && exponent.dtype() != DType::f64) {
    common = dtype == DType::f64 ? DType::f64 : DType::f32;
  }
  return cast(make(Op::pow, {cast(base, common), cast(exponent, common)}), dtype);
}

Expr modulo(Operation& op) {
  const Expr a = op.input(0);
  const Expr b = op.input(1);
  const Expr remainder = make(Op::rem, {a, b});
  if (op.flag("fmod")) return remainder;
  // This form takes the sign of the divisor.
  const Expr zero = a.scalar(0);
  const Expr opposed = select(less(b, zero), less(zero, remainder), less(remainder, zero));
  return select(opposed, remainder + b, remainder);
}

Expr clip(Operation& op) {
  Expr x = op.input(0);
  if (op.opset() < 11) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    return min(max(x, x.scalar(op.real("min", -kLargest))), x.scalar(op.real("max", kLargest)));
  }
  if (op.has_input(1)) x = max(x, reshape(op.input(1), {}));
  if (op.has_input(2)) x = min(x, reshape(op.input(2), {}));
  return x;
}

Expr reciprocal(Operation& op) { return 1 / op.input(0); }
Expr tangent(Operation& /*op*/, Expr x) { return make(Op::sin, {x}) / make(Op::cos, {x}); }
Expr log_of_one_plus(Operation& /*op*/, Expr x) { return log1p(x); }
Expr exp_minus_one(Operation& /*op*/, Expr x) { return expm1(x); }

Expr cosh(Operation& /*op*/, Expr x) {
  // exp(x) overflows a little before its half does.
  const Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root + 0.5 / root / root;
}

Expr sinh(Operation& op, Expr x) { return tanh(x) * cosh(op, x); }

/// log(2x) stands in for an inverse hyperbolic function where x² would swamp 1, or overflow.
Expr unless_huge(Expr x, Expr exact) {
  return select(less(x, x.scalar(1e9)), exact, log(x) + std::numbers::ln2);
}

Expr asinh(Operation& /*op*/, Expr x) {
  const Expr a = abs(x);
  const Expr square = a * a;
  return make(Op::sign, {x}) * unless_huge(a, log1p(a + square / (sqrt(square + 1) + 1)));
}

Expr acosh(Operation& /*op*/, Expr x) {
  const Expr above = x - 1;
  return unless_huge(x, log1p(above + sqrt(above) * sqrt(x + 1)));
}

Expr atanh(Operation& /*op*/, Expr x) { return (log1p(x) - log1p(-x)) * 0.5; }

Expr asin(Operation& /*op*/, Expr x) { return make(Op::atan, {x / sqrt((1 - x) * (x + 1))}); }
Expr acos(Operation& /*op*/, Expr x) { return make(Op::atan, {sqrt((1 - x) / (x + 1))}) * 2; }

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", directly<Op::abs>},
    {"Acos", in_wide_type<acos>},
    {"Acosh", in_wide_type<acosh>},
    {"Add", binary<Op::add>},
    {"Asin", in_wide_type<asin>},
    {"Asinh", in_wide_type<asinh>},
    {"Atan", directly<Op::atan>},
    {"Atanh", in_wide_type<atanh>},
    {"Ceil", directly<Op::ceil>},
    {"Clip", clip},
    {"Cos", directly<Op::cos>},
    {"Cosh", in_wide_type<cosh>},
    {"Div", binary<Op::div>},
    {"Erf", on_reals<Op::erf>},
    {"Exp", directly<Op::exp>},
    {"Expm1", in_wide_type<exp_minus_one>},
    {"Floor", directly<Op::floor>},
    {"Log", directly<Op::log>},
    {"Log1p", in_wide_type<log_of_one_plus>},
    {"Max", variadic<Op::max>},
    {"Mean", mean},
    {"Min", variadic<Op::min>},
    {"Mod", modulo},
    {"Mul", binary<Op::mul>},
    {"Neg", directly<Op::neg>},
    {"Pow", power},
    {"Reciprocal", reciprocal},
    {"Round", directly<Op::round>},
    {"Sign", directly<Op::sign>},
    {"Sin", directly<Op::sin>},
    {"Sinh", in_wide_type<sinh>},
    {"Sqrt", directly<Op::sqrt>},
    {"Sub", binary<Op::sub>},
    {"Sum", variadic<Op::add>},
    {"Tan", in_wide_type<tangent>},
});

}  // namespace

Family arithmetic_operators() { return kOperators; }

}  // namespace plait::onnx
