#include "runtime/cli/model_options.h"

#include <iostream>

#include "runtime/cli/progress_bar.h"
#include "runtime/cli/tensor_files.h"
#include "runtime/hub/hub.h"

namespace plait::cli {

std::filesystem::path fetch_model(const ModelOptions& options) {
  ProgressBar bar(std::cerr, error_terminal_columns());
  return hub::resolve(options.name, std::bind_front(&ProgressBar::update, &bar));
}

Model compile_model(const ModelOptions& options) {
  return Core().compile(fetch_model(options), options.compile);
}

Tensors read_inputs(const std::vector<InputFile>& files) {
  Tensors inputs;
  for (const InputFile& file : files) inputs.set(file.input, read_tensor(file.path));
  return inputs;
}

}  // namespace plait::cli
