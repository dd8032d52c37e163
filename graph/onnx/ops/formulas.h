#pragma once

#include "graph/onnx/builder/operation.h"

// Functions that the IR lacks and that several families need.
namespace plait::onnx {

/// It keeps its accuracy near 0.
Expr expm1(Expr x);

Expr log_softmax(Expr x, int axis);

/// Constants with one axis.
Expr real_list(ir::Builder& builder, const std::vector<double>& values, DType dtype = DType::f32);
Expr integer_list(ir::Builder& builder, const Integers& values, DType dtype = DType::i64);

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
