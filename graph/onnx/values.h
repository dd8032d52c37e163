#pragma once

#include <utility>
#include <vector>

#include "graph/onnx/builder/onnx_value.h"
#include "graph/onnx/import.h"
#include "graph/onnx/proto/messages.h"

// The types that a model declares for its values.
namespace plait::onnx {

/// Throws if the IR has nothing to stand for the type.
Kind kind_declared(const TypeMessage& type);

/// Adds the graph's inputs, but for those that keep their default, and gives what each stands for.
std::vector<std::pair<std::string_view, OnnxValue>> declare_inputs(const GraphMessage& graph,
                                                                   const ImportOptions& options,
                                                                   Body& body);

std::vector<Declared> inputs_with_defaults(const ModelMessage& model);

/// What the file says of an output, which may be nothing.
Declared declared_output(const GraphMessage& graph, std::string_view name);

}  // namespace plait::onnx
