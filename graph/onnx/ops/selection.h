#pragma once

#include "graph/onnx/ops/operation.h"

namespace plait::onnx {

/// The positions of the true elements of a bool tensor of rank 1, as i64 in rising order.
Expr true_positions(Operation& op, Expr mask);

}  // namespace plait::onnx
