#pragma once

#include <string_view>
#include <vector>

#include "graph/onnx/builder/expr.h"

namespace plait::onnx {

/// Einstein summation as transposes, sums and matmuls, taking the operands from the left.
Expr einsum(std::string_view equation, const std::vector<Expr>& inputs);

}  // namespace plait::onnx
