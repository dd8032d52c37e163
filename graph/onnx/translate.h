#pragma once

#include <span>

#include "graph/onnx/import.h"
#include "graph/onnx/proto/messages.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {

/// Lowers the nodes that the model's outputs need, and inlines its functions. It stops at the first
/// specialisation key that `key_values` lacks. Fills in the `graph` and the `needed_key`.
Import translate(const ModelMessage& model, const ImportOptions& options,
                 std::span<const ir::Value> key_values, TensorLoader& tensors,
                 ir::Evaluator evaluator);

}  // namespace plait::onnx
