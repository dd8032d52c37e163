#pragma once

#include "graph/onnx/ops/operation.h"

// Functions that the IR lacks and that several families need.
namespace plait::onnx {

/// These two keep their accuracy near 0.
Expr log1p(Expr x);
Expr expm1(Expr x);

/// Where along `axis` the element that `reduce_min` or `reduce_max` gives lies; the first or the
/// last such place. The axis stays, with size 1.
Expr position_of(Op extreme, Expr x, int axis, bool last);

Expr log_softmax(Expr input, int axis);

/// A constant of f32 with one axis.
Expr real_list(ir::Builder& builder, const std::vector<double>& values);

/// An input that holds one size.
Dim one_size(Operation& op, std::size_t index, std::string_view role);

void require_shape(Operation& op, Expr x, const Shape& shape, std::string_view role);

/// The second input of a binary operator. Before opset 7, attributes say how it broadcasts.
Expr right_operand(Operation& op);

template <Op kOp>
Expr binary(Operation& op) {
  return make(kOp, {op.input(0), right_operand(op)});
}

/// The lowering of an operator that is a formula of one input, computed in at least f32.
template <Expr (*kFormula)(Operation&, Expr)>
Expr in_wide_type(Operation& op) {
  const Expr x = op.input(0);
  return cast(kFormula(op, widened(x)), x.dtype());
}

}  // namespace plait::onnx
