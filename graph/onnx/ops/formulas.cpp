#include "graph/onnx/ops/formulas.h"

namespace plait::onnx {

Expr expm1(Expr x) {
  const Expr power = exp(x);
  return select(less(abs(x), x.scalar(1)), tanh(x * 0.5) * (power + 1), power - 1);
}

Expr log_softmax(Expr x, int axis) {
  return cast(make(Op::log_softmax, {widened(x)}, {{"axis", axis}}), x.dtype());
}

Expr real_list(ir::Builder& builder, const std::vector<double>& values, DType dtype) {
  auto data = base::allocate(values.size() * ir::size_of(dtype));
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    ir::store_real(dtype, data.get(), i, values[i]);
  return constant(builder, {{dtype, {std::ssize(values)}}, std::move(data)});
}

Expr integer_list(ir::Builder& builder, const Integers& values, DType dtype) {
  auto data = base::allocate(values.size() * ir::size_of(dtype));
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    ir::store_integer(dtype, data.get(), i, values[i]);
  return constant(builder, {{dtype, {std::ssize(values)}}, std::move(data)});
}

Dim one_size(Operation& op, std::size_t index, std::string_view role) {
  const Shape sizes = op.sizes_input(index, role);
  if (sizes.size() != 1) reject("its input '", role, "' must have one element");
  return sizes[0];
}

void require_shape(Operation& op, Expr x, const Shape& shape, std::string_view role) {
  if (x.rank() != std::ssize(shape)) reject(role, " must have ", shape.size(), " axes");
  const Shape found = x.shape();
  for (int a = 0; a < x.rank(); ++a) op.require(need::shape(role, a, found, shape));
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
