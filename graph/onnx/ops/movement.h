#pragma once

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// Slice, whose ranges are inputs from opset `moved` on.
Expr slice_by_ranges(Operation& op, int moved);

}  // namespace plait::onnx
