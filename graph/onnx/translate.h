#pragma once

#include <span>

#include "graph/onnx/import.h"
#include "graph/onnx/proto/messages.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {

/// Lowers the nodes that the model's outputs need, and inlines its functions. It stops at the first
/// question that `answers` leave open. Fills in the `graph` and the `question`.
Import translate(const ModelMessage& model, const ImportOptions& options,
                 std::span<const ir::Value> answers, TensorLoader& tensors,
                 ir::Evaluator evaluator);

}  // namespace plait::onnx
