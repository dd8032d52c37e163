#pragma once

#include <functional>

#include "graph/onnx/proto/messages.h"

namespace plait::onnx {

/// Visits the model's tensors, at any depth of subgraphs. Returns false if it had to leave out a
/// part that is damaged.
bool for_each_tensor(const ModelMessage& model,
                     const std::function<void(const TensorMessage&)>& visit);

}  // namespace plait::onnx
