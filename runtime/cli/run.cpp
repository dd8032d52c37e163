#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <limits>
#include <sstream>

#include "runtime/cli/check.h"
#include "runtime/cli/commands.h"
#include "runtime/cli/elements.h"
#include "runtime/cli/generated_inputs.h"
#include "runtime/cli/tensor_files.h"
#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

Tensors generate_inputs(const Model& model, const std::vector<ShapeRange>& shapes) {
  Tensors inputs = InputGenerator(model.inputs(), shapes).next();
  if (inputs.size() == 0) return inputs;
  Table table;
  for (const auto& [name, tensor] : inputs) {
    table.push_back({name, std::string(to_string(tensor.type())), shape_text(tensor.shape())});
  }
  std::cerr << "using generated inputs (give your own with -i NAME=FILE.npy):\n";
  print_table(std::cerr, table, "  ");
  return inputs;
}

void print_statistics(const Tensor& tensor, std::ostream& out) {
  double least = std::numeric_limits<double>::infinity();
  double greatest = -least;
  double sum = 0;
  std::size_t finite = 0;
  for (std::size_t i = 0; i < tensor.size(); ++i) {
    const double value = element(tensor, i);
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    sum += value;
    ++finite;
  }
  if (finite > 0) {
    out << "  min " << least << ", max " << greatest << ", mean "
        << sum / static_cast<double>(finite) << '\n';
  }
  if (finite < tensor.size()) out << "  NaN or infinite: " << tensor.size() - finite << '\n';
}

/// The items of a sequence go by NAME[0], NAME[1] and so on, and maps by NAME.keys and NAME.values.
Tensors dense_tensors(const Tensors& outputs) {
  std::vector<NamedTensor> dense;
  for (const auto& [name, tensor] : outputs) {
    if (tensor.kind() == Tensor::Kind::dense || tensor.kind() == Tensor::Kind::strings)
      dense.push_back({name, tensor});
    for (std::size_t i = 0; i < tensor.items().size(); ++i) {
      const std::string part = tensor.kind() != Tensor::Kind::map ? "[" + std::to_string(i) + "]"
                               : i == 0                           ? ".keys"
                                                                  : ".values";
      dense.push_back({name + part, tensor.items()[i]});
    }
  }
  return Tensors(std::move(dense));
}

std::string summary(const std::string& name, const Tensor& tensor) {
  constexpr std::size_t kShown = 6;
  std::ostringstream out;
  out.precision(is_floating(tensor.type()) ? 6 : 15);
  out << name << "  " << to_string(tensor.type()) << ' ' << shape_text(tensor.shape()) << '\n';
  if (tensor.size() == 0) return out.str();
  out << "  values";
  for (std::size_t i = 0; i < std::min(kShown, tensor.size()); ++i) {
    tensor.texts().empty() ? out << ' ' << element(tensor, i)
                           : out << ' ' << std::quoted(tensor.texts()[i]);
  }
  out << (tensor.size() > kShown ? " ...\n" : "\n");
  if (tensor.size() > 1 && tensor.texts().empty()) print_statistics(tensor, out);
  return out.str();
}

}  // namespace

void run(const RunOptions& options) {
  // A mistake in a file's name shows before the wait for the model.
  Tensors inputs = read_inputs(options.inputs.files);
  const Model model = compile_model(options.model);
  if (options.inputs.files.empty()) inputs = generate_inputs(model, options.inputs.shapes);

  const Tensors outputs = model.infer(inputs);
  const std::filesystem::path& folder = options.output_folder;
  const Tensors plain = dense_tensors(outputs);
  if (!folder.empty()) write_tensors(plain, folder);
  for (const auto& [name, tensor] : outputs) {
    if (tensor.kind() == Tensor::Kind::none ||
        (tensor.kind() == Tensor::Kind::sequence && tensor.items().empty()))
      std::cout << name << "  empty\n";
  }
  for (const auto& [name, tensor] : plain) {
    std::cout << summary(name, tensor);
    if (!folder.empty()) std::cout << "  written to " << tensor_file(folder, name).string() << '\n';
  }
  if (options.check) check_against_reference(options.model, inputs, outputs);
}

}  // namespace plait::cli
