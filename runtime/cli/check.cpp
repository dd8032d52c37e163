#include "runtime/cli/check.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>

#include "base/fault.h"
#include "graph/onnx/import.h"
#include "plait/error.h"
#include "runtime/cli/elements.h"

namespace plait::cli {
namespace {

/// As a share of the tensor's largest element.
double tolerance(DataType type) {
  if (type == DataType::f16) return 1e-2;
  if (type == DataType::bf16) return 4e-2;
  return is_floating(type) ? 1e-4 : 0;
}

std::optional<std::string> element_difference(const Tensor& actual, const Tensor& expected) {
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (const double value = element(expected, i); std::isfinite(value)) {
      largest = std::max(largest, std::abs(value));
    }
  }
  const double allowed = tolerance(expected.type()) * largest;
  const auto dtype = static_cast<ir::DType>(expected.type());
  for (std::int64_t i = 0; std::cmp_less(i, expected.size()); ++i) {
    if (!ir::is_float(dtype)) {
      const std::int64_t got = ir::load_integer(dtype, actual.data(), i);
      const std::int64_t want = ir::load_integer(dtype, expected.data(), i);
      if (got != want) return base::str("element ", i, " is ", got, ", not ", want);
      continue;
    }
    const double got = element(actual, i);
    const double want = element(expected, i);
    if (got == want || (std::isnan(got) && std::isnan(want)) || std::abs(got - want) <= allowed)
      continue;
    return base::str("element ", i, " is ", got, ", not ", want, " (the largest is ", largest, ")");
  }
  return std::nullopt;
}

std::optional<std::string> difference(const Tensor& actual, const Tensor& expected) {
  if (actual.kind() != expected.kind() || actual.items().size() != expected.items().size()) {
    return "it holds another number of tensors";
  }
  for (std::size_t i = 0; i < expected.items().size(); ++i) {
    if (const auto found = difference(actual.items()[i], expected.items()[i])) {
      return base::str("in item ", i, ", ", *found);
    }
  }
  if (actual.shape() != expected.shape()) {
    return base::str("its shape is ", actual.shape(), ", not ", expected.shape());
  }
  if (expected.type() != DataType::string) return element_difference(actual, expected);
  if (std::ranges::equal(actual.texts(), expected.texts())) return std::nullopt;
  return "its strings differ";
}

struct Difference {
  std::string value;
  std::string how;
};

std::optional<Difference> first_difference(const Tensors& actual, const Tensors& expected) {
  for (const auto& [name, tensor] : actual) {
    if (auto how = difference(tensor, expected[name])) return Difference{name, std::move(*how)};
  }
  return std::nullopt;
}

/// Runs the model with values from inside it as its outputs.
class Search {
 public:
  Search(const ModelOptions& options, const Tensors& inputs)
      : file_(fetch_model(options)),
        options_(options.compile),
        inputs_(inputs),
        values_(onnx::node_outputs(file_)) {}

  Tensors run(const std::string& device, std::vector<std::string> outputs) const {
    CompileOptions options = options_;
    options.device = device;
    options.outputs = std::move(outputs);
    if (device == "reference") options.disabled_passes.clear();
    return core_.compile(file_, options).infer(inputs_);
  }

  std::string blame(Difference found) const {
    const Tensors expected = run("reference", needed_after(values_.size(), 0));
    const auto compare = [&](std::size_t count, std::size_t from) {
      return first_difference(run(options_.device, needed_after(count, from)), expected);
    };
    if (const auto first = compare(values_.size(), 0)) return describe(*first);
    // Looking at every value has kept the nodes from being fused. Look only at a cut through the
    // graph, and move the cut to where the difference begins.
    std::size_t same = 0;
    for (std::size_t differs = values_.size(); same + 1 < differs;) {
      const std::size_t middle = (same + differs) / 2;
      if (auto at_cut = compare(middle, middle)) {
        differs = middle;
        found = std::move(*at_cut);
      } else {
        same = middle;
      }
    }
    return describe(found) + "\nit differs only when it is fused with the nodes before it";
  }

 private:
  /// Those of the first `count` values that something from position `from` on uses.
  std::vector<std::string> needed_after(std::size_t count, std::size_t from) const {
    std::vector<std::string> names;
    for (std::size_t i = 0; i < count; ++i) {
      if (values_[i].last_use >= from) names.push_back(values_[i].name);
    }
    return names;
  }

  std::string describe(const Difference& found) const {
    const auto value = std::ranges::find(values_, found.value, &onnx::NodeOutput::name);
    if (value == values_.end()) return "no node computes it";
    const std::string& type = value->op_type;
    const bool is_random = type.starts_with("Random") || type == "Bernoulli" ||
                           type == "Multinomial" || type == "Dropout";
    return base::str(
        "the first node that differs is '", value->node, "' (", value->op_type,
        "): in its output '", found.value, "', ", found.how,
        is_random ? "\nit draws random numbers, which differ from run to run unless it has a seed"
                  : "");
  }

  Core core_;
  std::filesystem::path file_;
  CompileOptions options_;
  const Tensors& inputs_;
  std::vector<onnx::NodeOutput> values_;
};

}  // namespace

void check_against_reference(const ModelOptions& options, const Tensors& inputs,
                             const Tensors& outputs) {
  const Search search(options, inputs);
  const auto found = first_difference(outputs, search.run("reference", options.compile.outputs));
  if (!found) {
    std::cout << "every output matches reference\n";
    return;
  }
  throw Error(ErrorCode::internal, base::str("output '", found->value, "' differs from reference: ",
                                             found->how, "\n", search.blame(*found)));
}

}  // namespace plait::cli
