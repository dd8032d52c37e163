#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "graph/ir/call.h"
#include "graph/ir/graph.h"

namespace plait::onnx {

/// Reads an ONNX file, and its external data, into the IR. `evaluator` computes the constants that
/// shapes depend on. Throws an `ir::Fault` that names the file.
///
/// The graph does not refer to the file afterwards. It may keep external data mapped, so those
/// files must not be rewritten in place while it lives.
ir::Graph import_model(const std::filesystem::path& path, ir::Evaluator evaluator);

/// The same for a model in memory, which can have no external data. The graph owns its weights.
ir::Graph import_bytes(std::string_view bytes, ir::Evaluator evaluator);

/// The operators of the default domain that can be imported, in order of name.
std::vector<std::string_view> supported_operators();

}  // namespace plait::onnx
