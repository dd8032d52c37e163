#include <iostream>
#include <stdexcept>

#include "runtime/api/compiled_model.h"
#include "runtime/cli/commands.h"
#include "runtime/cli/progress_bar.h"
#include "runtime/hub/model_name.h"
#include "runtime/hub/text_files.h"

namespace plait::cli {
namespace {

void fetch_text_files(const std::string& model) {
  ProgressBar bar(std::cerr, error_terminal_columns());
  for (const hub::TextFile& file :
       hub::text_files(hub::locate(model), std::bind_front(&ProgressBar::update, &bar))) {
    if (file.error) throw Error(*file.error);
  }
}

}  // namespace

void compile(const ModelOptions& options) {
  const Model model = compile_model(options);
  if (hub::parse_model_name(options.name)) fetch_text_files(options.name);
  const core::CacheReport& report = core::CompiledModel::cache_of(model);
  if (!report.problem.empty()) throw std::runtime_error("the model was not cached");
  for (const std::filesystem::path& file : report.files) std::cout << file.string() << '\n';
}

}  // namespace plait::cli
