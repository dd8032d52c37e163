// What MatMul, Conv and AveragePool share with their quantised forms.
#pragma once

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// NumPy's matmul, in which either operand may be a vector.
Expr numpy_matmul(Expr a, Expr b);

/// The attributes of `Op::conv` for a node that has Conv's.
ir::Attrs convolution_attrs(Operation& op, Expr x, Expr weights);

Expr average_pooled(Operation& op, Expr x);

}  // namespace plait::onnx
