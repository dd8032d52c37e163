#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "plait/core.h"
#include "runtime/cli/shape_range.h"

namespace plait::cli {

/// Which model a command works on, and how it is compiled.
struct ModelOptions {
  std::string name;
  CompileOptions compile;
};

struct InputFile {
  std::string input;
  std::filesystem::path path;
};

/// Where a command's inputs come from: the files, or if there are none, a generator.
struct InputOptions {
  std::vector<InputFile> files;
  std::vector<ShapeRange> shapes;
};

/// The model's file. A download shows its progress on standard error.
std::filesystem::path fetch_model(const ModelOptions& options);

Model compile_model(const ModelOptions& options);

Tensors read_inputs(const std::vector<InputFile>& files);

}  // namespace plait::cli
