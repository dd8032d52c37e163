#pragma once

#include "graph/ir/call.h"
#include "graph/ir/graph.h"
#include "graph/onnx/messages.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {

/// Lowers the nodes that the model's outputs need, with functions and chosen branches inlined.
ir::Graph translate(const ModelMessage& model, TensorLoader& tensors, ir::Evaluator evaluator);

}  // namespace plait::onnx
