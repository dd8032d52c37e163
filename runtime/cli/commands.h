#pragma once

#include <filesystem>

#include "plait/generate.h"
#include "runtime/cli/model_options.h"
#include "runtime/conform/conform.h"

namespace plait::cli {

// Each command prints its results on standard output and remarks on standard error, and throws on
// failure.

struct RunOptions {
  ModelOptions model;
  InputOptions inputs;
  std::filesystem::path output_folder;  ///< Empty: write nothing.
  bool check = false;
};
void run(const RunOptions& options);

struct BenchOptions {
  ModelOptions model;
  InputOptions inputs;
  double seconds = 5;
  int in_flight = 0;  ///< 0: enough for the hint.
  bool json = false;
  std::filesystem::path trace_file;  ///< Empty: write none.
};
void bench(const BenchOptions& options);

/// Into the cache, if there is one, after downloading all that serving needs. Prints the files.
void compile(const ModelOptions& options);

void inspect(const ModelOptions& options);

struct TextOptions {
  ModelOptions model;
  /// The command's own options in order, each as NAME=TEXT.
  std::vector<std::string> request;
};
/// Becomes a Python process, which has the tokenizers and chat templates.
void run_text_command(const char* module, const TextOptions& options);

void devices(bool json);

void check_conformance(const conform::Options& options);

/// Loads the server's library, which parses the arguments itself. They end with a null. Returns the
/// exit status.
int serve(const char* const* arguments);

/// Becomes a Python process that calls `_main` of that module with the arguments, or throws.
[[noreturn]] void hand_over_to_python(const char* module, const char* const* arguments);

}  // namespace plait::cli
