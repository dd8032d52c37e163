#pragma once

#include "graph/ir/builder.h"
#include "graph/onnx/messages.h"

namespace plait::onnx {

/// Adds the inputs that the caller must give, which are those without an initializer. Each size
/// that is not fixed becomes a symbol: the one that the file names, or else a new one such as
/// `x_dim0`.
void declare_inputs(const GraphMessage& graph, ir::Builder& builder);

}  // namespace plait::onnx
