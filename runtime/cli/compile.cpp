#include "runtime/api/compiled_model.h"

#include <iostream>
#include <stdexcept>

#include "runtime/cli/commands.h"

namespace plait::cli {

void compile(const ModelOptions& options) {
  const Model model = compile_model(options);
  const core::CacheReport& report = core::CompiledModel::cache_of(model);
  if (!report.problem.empty()) throw std::runtime_error("the model was not cached");
  for (const std::filesystem::path& file : report.files) std::cout << file.string() << '\n';
}

}  // namespace plait::cli
