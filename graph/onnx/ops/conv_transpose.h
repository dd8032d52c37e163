#pragma once

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

Expr conv_transpose(Operation& op);

}  // namespace plait::onnx
