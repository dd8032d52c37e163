#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr below_zero(Expr x, Expr negative) { return select(less(x, x.scalar(0)), negative, x); }
Expr clamp_to_unit(Expr x) { return min(max(x, x.scalar(0)), x.scalar(1)); }

Expr gelu_of(Operation& op, Expr x) {
  ir::Attrs attrs;
  if (op.choice("approximate", {"none", "tanh"}) == "tanh") attrs.set({"tanh", 1});
  return make(Op::gelu, {x}, attrs);
}

Expr gelu(Operation& op) { return gelu_of(op, op.input(0)); }

// Without a comparison, so that it stays inside a chain of floating-point operators.
Expr leaky_relu(Operation& op, Expr x) {
  return max(x, x.scalar(0)) + min(x, x.scalar(0)) * op.real("alpha", 0.01);
}

Expr prelu(Operation& op) {
  const Expr x = op.input(0);
  const Expr slope = op.input(1);
  // Before opset 7 a list of slopes is one for each channel.
  const bool per_channel = op.opset() < 7 && slope.rank() == 1;
  return below_zero(x, x * with_trailing_axes(slope, per_channel ? x.rank() - 2 : 0));
}

Expr thresholded_relu(Operation& op, Expr x) {
  return select(less(x.scalar(op.real("alpha", 1)), x), x, x.scalar(0));
}

Expr elu(Operation& op, Expr x) { return below_zero(x, expm1(x) * op.real("alpha", 1)); }

Expr selu(Operation& op, Expr x) {
  const bool is_old = op.opset() < 6;
  return below_zero(x, expm1(x) * op.real("alpha", is_old ? 1.6732 : 1.67326319217681884765625)) *
         op.real("gamma", is_old ? 1.0507 : 1.05070102214813232421875);
}

Expr celu(Operation& op, Expr x) {
  const double alpha = op.real("alpha", 1);
  return below_zero(x, expm1(x / alpha) * alpha);
}

Expr hard_sigmoid(Operation& op, Expr x) {
  return clamp_to_unit(x * op.real("alpha", 0.2) + op.real("beta", 0.5));
}

Expr hard_swish(Operation& /*op*/, Expr x) { return x * clamp_to_unit(x * (1.0 / 6) + 0.5); }
Expr swish(Operation& op, Expr x) { return x * make(Op::sigmoid, {x * op.real("alpha", 1)}); }
Expr softsign(Operation& /*op*/, Expr x) { return x / (abs(x) + 1); }

// log(1 + exp(x)) as written would overflow.
Expr softplus(Operation& /*op*/, Expr x) { return make(Op::relu, {x}) + log1p(exp(-abs(x))); }
Expr mish(Operation& op, Expr x) { return x * tanh(softplus(op, x)); }

Expr shrink(Operation& op) {
  const Expr input = op.input(0);
  const Expr x = ir::is_float(input.dtype()) ? widened(input) : cast(input, DType::f64);
  const double limit = op.real("lambd", 0.5);
  const double bias = op.real("bias", 0);
  const Expr above = select(less(x.scalar(limit), x), x - bias, x.scalar(0));
  return cast(select(less(x, x.scalar(-limit)), x + bias, above), input.dtype());
}

/// Before opset 13 these operators treat all the axes from `axis` on as one.
template <Expr (*kFormula)(Expr, int)>
Expr along_axis(Operation& op) {
  const Expr x = op.input(0);
  const int axis = checked_axis(op.integer("axis", op.opset() < 13 ? 1 : -1), x.rank());
  if (op.opset() >= 13) return kFormula(x, axis);
  const Shape rows = joined(x.shape(0, axis), {ir::product(x.shape_from(axis))});
  return reshape(kFormula(reshape(x, rows), axis), x.shape());
}

Expr softmax(Expr x, int axis) { return make(Op::softmax, {x}, {{"axis", axis}}); }

Expr hardmax(Expr x, int axis) {
  const Expr positions = iota(x.builder(), x.size(axis), x.rank() - axis - 1);
  return cast(equal(positions, make(Op::arg_max, {widened(x)}, {{"axis", axis}})), x.dtype());
}

template <Expr (*kGate)(Operation&, Expr)>
Expr gated(Operation& op, Expr x) {
  require_shape(op, op.input(1), x.shape(), "B");
  return kGate(op, x) * widened(op.input(1));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Celu", in_wide_type<celu>},
    {"Elu", in_wide_type<elu>},
    {"GeGLU", in_wide_type<gated<gelu_of>>},
    {"Gelu", gelu},
    {"HardSigmoid", in_wide_type<hard_sigmoid>},
    {"HardSwish", in_wide_type<hard_swish>},
    {"Hardmax", along_axis<hardmax>},
    {"LeakyRelu", in_wide_type<leaky_relu>},
    {"LogSoftmax", along_axis<log_softmax>},
    {"Mish", in_wide_type<mish>},
    {"PRelu", prelu},
    {"Relu", directly<Op::relu>},
    {"Selu", in_wide_type<selu>},
    {"Shrink", shrink},
    {"Sigmoid", directly<Op::sigmoid>},
    {"Softmax", along_axis<softmax>},
    {"Softplus", in_wide_type<softplus>},
    {"Softsign", in_wide_type<softsign>},
    {"SwiGLU", in_wide_type<gated<swish>>},
    {"Swish", in_wide_type<swish>},
    {"Tanh", directly<Op::tanh>},
    {"ThresholdedRelu", in_wide_type<thresholded_relu>},
});

}  // namespace

Family activation_operators() { return kOperators; }

}  // namespace plait::onnx
