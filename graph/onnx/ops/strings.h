#pragma once

#include "graph/onnx/builder/expr.h"

namespace plait::onnx {

/// Cast, where one of the two types is string.
Expr convert_text(Expr x, DType dtype);

}  // namespace plait::onnx
