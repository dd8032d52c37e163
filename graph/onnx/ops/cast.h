#pragma once

#include "graph/onnx/builder/expr.h"

namespace plait::onnx {

/// A real `x` as a floating-point type, with what is out of range taken to the nearest end of it.
Expr saturating_cast(Expr x, DType dtype);

}  // namespace plait::onnx
