#include "graph/onnx/ops/formulas.h"

namespace plait::onnx {

Expr log1p(Expr x) {
  // Near 0, x / (sum - 1) undoes the rounding of the sum.
  const Expr sum = x + 1;
  const Expr logarithm = log(sum);
  const Expr corrected = select(equal(sum, x.scalar(1)), x, logarithm * (x / (sum - 1)));
  return select(less(x, x.scalar(1)), corrected, logarithm);
}

Expr expm1(Expr x) {
  const Expr power = exp(x);
  return select(less(abs(x), x.scalar(1)), tanh(x * 0.5) * (power + 1), power - 1);
}

Expr position_of(Op extreme, Expr x, int axis, bool last) {
  Expr found = equal(x, reduce(extreme, x, {axis}));
  if (ir::is_float(x.dtype())) found = found | is_nan(x);
  const Expr positions = iota(x.builder(), x.size(axis), x.rank() - axis - 1);
  const Expr nowhere = size_value(x.builder(), last ? -1 : x.size(axis));
  return reduce(last ? Op::reduce_max : Op::reduce_min, select(found, positions, nowhere), {axis});
}

Expr log_softmax(Expr input, int axis) {
  const Expr x = widened(input);
  const Expr shifted = x - reduce(Op::reduce_max, x, {axis});
  // The largest element adds 1 to the sum, which would round away the small others.
  const Expr ones = cast(equal(shifted, x.scalar(0)), x.dtype());
  const Expr others = reduce(Op::reduce_sum, exp(shifted) - ones, {axis});
  const Expr ties = reduce(Op::reduce_sum, ones, {axis}) - 1;
  return cast(shifted - log1p(others + ties), input.dtype());
}

Expr real_list(ir::Builder& builder, const std::vector<double>& values) {
  auto data = ir::allocate(values.size() * sizeof(float));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    ir::store_real(DType::f32, data.get(), i, values[i]);
  }
  return constant(builder, {{DType::f32, {std::ssize(values)}}, std::move(data)});
}

Dim one_size(Operation& op, std::size_t index, std::string_view role) {
  const Shape sizes = op.sizes_input(index, role);
  if (sizes.size() != 1) reject("its input '", role, "' must have one element");
  return sizes[0];
}

void require_shape(Operation& op, Expr x, const Shape& shape, std::string_view role) {
  if (x.rank() != std::ssize(shape)) reject(role, " must have ", shape.size(), " axes");
  for (int a = 0; a < x.rank(); ++a) op.require(x.size(a), ir::Relation::equal, shape[a]);
}

Expr right_operand(Operation& op) {
  const Expr b = op.input(1);
  if (op.opset() >= 7) return b;
  const int rank = op.input(0).rank();
  const std::int64_t axis = op.integer("axis", rank - b.rank());
  if (!op.flag("broadcast")) return b;
  if (axis < 0 || axis > rank - b.rank()) reject("axis ", axis, " is out of range");
  return with_trailing_axes(b, rank - axis - b.rank());
}

}  // namespace plait::onnx
