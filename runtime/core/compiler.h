#pragma once

#include <memory>

#include "plait/core.h"
#include "runtime/core/plugins.h"
#include "runtime/core/program.h"

namespace plait::core {

/// Turns graphs into programs for one device and one set of options. Any thread may use it.
class Compiler {
 public:
  /// For streams of `threads` threads each.
  Compiler(Plugins plugins, CompileOptions options, int threads);

  /// What a graph is of its model. See `onnx::Import::resume`.
  enum class Role : std::uint8_t { whole, question, variant };

  /// Optimises, places and compiles `graph`.
  Program compile(ir::Graph graph, Role role) const;

 private:
  class Run;

  Plugins plugins_;
  CompileOptions options_;
  int threads_;
  std::shared_ptr<const Device> device_;
};

}  // namespace plait::core
