#pragma once

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// The coordinates [rank, count] of the elements that are not 0, as i64 in row-major order.
Expr nonzero_coordinates(Operation& op, Expr x);

/// The slices of `x` along `axis` for which a list of bool is true.
Expr compressed(Operation& op, Expr x, Expr mask, int axis);

}  // namespace plait::onnx
