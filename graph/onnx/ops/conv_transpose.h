#pragma once

#include "graph/onnx/ops/operation.h"

namespace plait::onnx {

Expr conv_transpose(Operation& op);

}  // namespace plait::onnx
