#include "graph/onnx/inputs.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <unordered_set>

#include "graph/ir/fault.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

using ir::Code;

/// What converters write for "any size". Two axes that have one need not be equal.
constexpr auto kPlaceholders = std::to_array<std::string_view>({"", "?", "*", "-1", "None"});

ir::Type type_of(const InputMessage& input, std::set<std::string>& taken, ir::Builder& builder) {
  if (!input.is_tensor) ir::fail(Code::unsupported, "inputs other than tensors are not supported");
  ir::Type type{element_type(input.data_type), {}};
  if (!input.shape) {
    ir::fail(Code::unsupported, "an input without a shape is not supported; declare its axes, ",
             "whose sizes may stay open");
  }
  if (std::ssize(*input.shape) > ir::kMaxRank) {
    ir::fail(Code::unsupported, "it has ", input.shape->size(), " axes, and the limit is ",
             ir::kMaxRank);
  }
  Integers fixed;
  for (const DimensionMessage& dimension : *input.shape) {
    if (dimension.size >= 0) {
      fixed.push_back(dimension.size);
      type.shape.emplace_back(dimension.size);
      continue;
    }
    std::string name(dimension.name);
    if (std::ranges::find(kPlaceholders, name) != kPlaceholders.end()) {
      name = ir::str(input.name, "_dim", type.shape.size());
      while (!taken.insert(name).second) name += '_';
    }
    type.shape.push_back(builder.symbol(name));
  }
  ir::element_count(fixed);  // Refuses sizes whose product overflows.
  return type;
}

}  // namespace

void declare_inputs(const GraphMessage& graph, ir::Builder& builder) {
  std::unordered_set<std::string_view> initialized(graph.sparse_initializers.begin(),
                                                   graph.sparse_initializers.end());
  for (const TensorMessage& tensor : graph.initializers) initialized.insert(tensor.name);
  std::set<std::string> taken;
  for (const InputMessage& input : graph.inputs) {
    if (!input.shape) continue;
    for (const DimensionMessage& dimension : *input.shape) taken.emplace(dimension.name);
  }
  for (const InputMessage& input : graph.inputs) {
    if (input.name.empty()) ir::fail(Code::invalid_model, "an input has no name");
    if (initialized.contains(input.name)) continue;
    try {
      builder.input(std::string(input.name), type_of(input, taken, builder));
    } catch (const ir::Fault& fault) {
      ir::fail(fault.code(), "input '", input.name, "': ", fault.what());
    }
  }
}

}  // namespace plait::onnx
