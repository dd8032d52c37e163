#pragma once

#include <span>
#include <string_view>

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// To add one, list it at the end of its family's file. The name has its domain in front, unless
/// that is the default one.
struct Operator {
  std::string_view name;
  OperatorFunction lowering;
};
using Family = std::span<const Operator>;

Family activation_operators();
Family arithmetic_operators();
Family attention_operators();
Family cast_operators();
Family control_operators();
Family generator_operators();
Family indexing_operators();
Family matmul_operators();
Family logic_operators();
Family movement_operators();
Family normalization_operators();
Family microsoft_quantized_operators();
Family quantized_operators();
Family recurrent_operators();
Family reduction_operators();
Family resize_operators();
Family selection_operators();
Family sequence_operators();
Family shape_operators();
Family string_operators();
Family window_operators();
Family linear_attention_operators();
Family loss_operators();
Family microsoft_attention_operators();
Family microsoft_fused_operators();
Family ml_feature_operators();
Family ml_linear_operators();
Family ml_tree_operators();
Family withdrawn_operators();
Family ngram_operators();
Family packing_operators();
Family random_operators();
Family ranking_operators();
Family sampling_operators();
Family signal_operators();

/// Null if the operator is not supported.
const OperatorFunction* find_lowering(std::string_view name);

/// For an operator that is one of the IR's, with the same inputs.
template <Op kOp>
Expr directly(Operation& op) {
  return make(kOp, op.inputs());
}

}  // namespace plait::onnx
