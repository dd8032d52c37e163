#pragma once

#include "graph/ir/expr.h"

// The names that lowerings are written in.
namespace plait::onnx {

using ir::Dim;
using ir::DType;
using ir::Op;
using ir::Shape;
using namespace ir::expr;
namespace need = ir::need;

}  // namespace plait::onnx
