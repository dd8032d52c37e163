#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/onnx/import.h"
#include "runtime/compile/compiler.h"

namespace plait::core {

/// A model that need not be imported if the cache has it.
struct Source {
  /// A checksum of all that `import` reads, and of how. Throws if it cannot read it.
  std::function<std::string()> content;
  std::function<onnx::Import()> import;
  /// The ONNX file, unless the model is in memory.
  std::filesystem::path file;
  /// Called once the model is loaded, if requests may depart from its inputs. May be null.
  std::function<onnx::Reimport()> keep;
};

/// What became of `CompileOptions::cache_dir`.
struct CacheReport {
  /// One for each device, unless there is a problem.
  std::vector<std::filesystem::path> files;
  std::string problem;
};

struct Loaded {
  onnx::Import model;
  /// One for each device; then only the ports of the model's graph are of use. None if the model is
  /// still to be compiled.
  std::vector<Program> programs;
  CacheReport report;
};

/// Restores the model's programs from the cache, or compiles and saves them. A cache that cannot be
/// used is a problem in the report, and not a failure.
Loaded load_through_cache(const Source& source, const CompileOptions& options,
                          const Compiler& compiler,
                          const std::vector<std::shared_ptr<const Device>>& devices);

}  // namespace plait::core
