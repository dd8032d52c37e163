#include "plugins/cpu/epilogue.h"

#include <utility>

#include "plugins/cpu/ops/chain.h"

namespace plait::cpu {
namespace {

Activation activation_of(const ir::Node& node) {
  switch (node.op) {
    case ir::Op::relu: return Activation::relu;
    case ir::Op::sigmoid: return Activation::sigmoid;
    case ir::Op::tanh: return Activation::tanh;
    case ir::Op::gelu:
      return node.attrs.flag("tanh") ? Activation::gelu_tanh : Activation::gelu_erf;
    default: return Activation::none;
  }
}

}  // namespace

bool is_activation(const ir::Node& node) { return activation_of(node) != Activation::none; }

sdk::StepSpec gemm_spec(const ir::Graph& graph, const ir::Node& node, std::string kernel,
                        int row_axes) {
  const bool variable_bias = node.inputs.size() == 3 && !graph.is_constant(node.inputs[2]);
  return {.kernel = std::move(kernel),
          .node = node.name,
          .inputs = {node.inputs[0]},
          .row_axes = variable_bias || graph.is_constant(node.inputs[0]) ? 0 : row_axes};
}

FusedEpilogue::FusedEpilogue(const ir::Graph& graph, const FusedGemm& fused, sdk::StepSpec& spec) {
  const ir::Node* node = fused.node;
  const ir::Epilogue& epilogue = fused.epilogue;
  const auto add_input = [&](ir::ValueId id, const char* name) {
    spec.kernel += name;
    spec.inputs.push_back(id);
    return spec.inputs.size() - 1;
  };
  if (node->inputs.size() == 3) bias_ = add_input(node->inputs[2], "+bias");
  if (epilogue.bias) bias_ = add_input(*epilogue.bias, "+bias");
  if (epilogue.residual) residual_ = add_input(*epilogue.residual, "+residual");
  if (epilogue.activation != nullptr) {
    activation_ = activation_of(*epilogue.activation);
    spec.kernel += "+" + std::string(ir::info(epilogue.activation->op).name);
  }
  if (!epilogue.fused_activation.empty())
    fused_activation_ = activation_chain_of(graph, epilogue.fused_activation);
  for (const ir::Node* step : epilogue.fused_activation)
    spec.kernel += "+" + std::string(ir::info(step->op).name);
  spec.outputs.push_back(epilogue.output);
  spec.flops = spec.flops + sdk::flops_of(graph, *node);
}

Epilogue FusedEpilogue::bind(const sdk::Bindings& io) const {
  return {bias_ ? io.input<float>(*bias_) : nullptr,
          residual_ ? io.input<float>(*residual_) : nullptr, activation_, fused_activation_.get()};
}

}  // namespace plait::cpu
