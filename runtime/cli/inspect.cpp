#include <iostream>

#include "runtime/cli/commands.h"
#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

void print_tensors(std::string_view heading, const std::vector<TensorInfo>& tensors) {
  Table table;
  for (const TensorInfo& info : tensors) {
    const std::string form =
        std::string(info.is_optional ? "optional " : "") +
        (info.key_type != DataType::unknown ? (info.is_sequence ? "sequence of maps" : "map")
         : info.is_sequence                 ? "sequence"
                                            : "tensor");
    table.push_back({info.name, std::string(to_string(info.type)),
                     info.has_shape ? shape_text(info.shape) : form});
  }
  std::cout << heading << '\n';
  print_table(std::cout, table, "  ");
  std::cout << '\n';
}

}  // namespace

void inspect(const ModelOptions& options) {
  const Model model = compile_model(options);
  print_tensors("Inputs", model.inputs());
  if (!model.inputs_with_defaults().empty())
    print_tensors("Inputs with defaults", model.inputs_with_defaults());
  print_tensors("Outputs", model.outputs());
  Table metadata;
  for (const auto& [key, value] : model.metadata()) metadata.push_back({key, value});
  if (!metadata.empty()) {
    std::cout << "Metadata\n";
    print_table(std::cout, metadata, "  ");
    std::cout << '\n';
  }
  std::cout << model.describe();
}

}  // namespace plait::cli
