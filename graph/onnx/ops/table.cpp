#include "graph/onnx/ops/table.h"

#include <algorithm>
#include <array>

#include "graph/onnx/import.h"

namespace plait::onnx {
namespace {

constexpr std::array kFamilies{
    activation_operators,
    arithmetic_operators,
    attention_operators,
    cast_operators,
    control_operators,
    generator_operators,
    indexing_operators,
    linear_attention_operators,
    matmul_operators,
    logic_operators,
    loss_operators,
    microsoft_attention_operators,
    microsoft_fused_operators,
    ml_feature_operators,
    ml_linear_operators,
    ml_tree_operators,
    movement_operators,
    ngram_operators,
    normalization_operators,
    packing_operators,
    microsoft_quantized_operators,
    quantized_operators,
    random_operators,
    ranking_operators,
    recurrent_operators,
    reduction_operators,
    resize_operators,
    sampling_operators,
    selection_operators,
    sequence_operators,
    shape_operators,
    string_operators,
    signal_operators,
    window_operators,
    withdrawn_operators,
};

}  // namespace

const OperatorFunction* find_lowering(std::string_view name) {
  for (const auto family : kFamilies) {
    for (const Operator& entry : family()) {
      if (entry.name == name) return &entry.lowering;
    }
  }
  return nullptr;
}

std::vector<std::string_view> supported_operators() {
  std::vector<std::string_view> names;
  for (const auto family : kFamilies) {
    for (const Operator& entry : family()) names.push_back(entry.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace plait::onnx
