#include <iostream>

#include "runtime/cli/commands.h"
#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

void print_tensors(std::string_view heading, const std::vector<TensorInfo>& tensors) {
  Table table;
  for (const TensorInfo& info : tensors) {
    table.push_back({info.name, std::string(to_string(info.type)), shape_text(info.shape)});
  }
  std::cout << heading << '\n';
  print_table(std::cout, table, "  ");
  std::cout << '\n';
}

}  // namespace

void inspect(const ModelOptions& options) {
  const Model model = compile_model(options);
  print_tensors("Inputs", model.inputs());
  print_tensors("Outputs", model.outputs());
  std::cout << model.describe();
}

}  // namespace plait::cli
