#pragma once

#include <filesystem>

#include "graph/ir/call.h"
#include "graph/ir/graph.h"

namespace plait::onnx {

/// Reads an ONNX file, and its external data, into the IR. `evaluator` computes the constants that
/// shapes depend on. Throws `ir::Fault`.
ir::Graph import_model(const std::filesystem::path& path, ir::Evaluator evaluator);

}  // namespace plait::onnx
