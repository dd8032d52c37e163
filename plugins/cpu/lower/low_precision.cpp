#include "plugins/cpu/lower/low_precision.h"

#include <algorithm>

#include "graph/passes/widen.h"
#include "plugins/cpu/ops/chain.h"

namespace plait::cpu {
namespace {

using ir::Op;

/// Of a `quantize` or a `dequantize`.
Qparams qparams_of(const ir::Graph& graph, const ir::Node& node) {
  return {static_cast<float>(*ir::scalar_value(graph, node.inputs[1])),
          static_cast<std::uint8_t>(*ir::scalar_value(graph, node.inputs[2]))};
}

const ir::Node* if_is(Op op, const ir::Node* node) {
  return node != nullptr && node->op == op ? node : nullptr;
}

/// The bounds of an epilogue that at most adds a bias and clamps.
std::optional<Bounds> bounds_of(const ir::Graph& graph, const ir::Epilogue& epilogue) {
  const ir::Node* activation = epilogue.activation;
  if (epilogue.residual || (activation != nullptr && activation->op != Op::relu))
    return std::nullopt;
  if (epilogue.fused_activation.empty())
    return activation != nullptr ? Bounds{.lowest = 0} : Bounds();
  const auto chain = activation_chain_of(graph, epilogue.fused_activation);
  if (activation != nullptr || chain->bounds() == nullptr) return std::nullopt;
  return *chain->bounds();
}

/// The `quantize` that can end the epilogue.
const ir::Node* final_quantize(const Fuser& fuser, const FusedGemm& fused) {
  const bool fits = fuser.enabled("fuse-epilogues") && bounds_of(fuser.graph, fused.epilogue);
  return fits ? if_is(Op::quantize, fuser.only_reader(fused.epilogue.output)) : nullptr;
}

/// Takes the sum of the output and other bytes, if that is quantised too.
void take_byte_residual(Fuser& fuser, QuantizedGemm& gemm) {
  const ir::Graph& graph = fuser.graph;
  const ir::Node* own = if_is(Op::dequantize, fuser.only_reader(gemm.byte_output));
  const ir::Node* sum = own != nullptr ? if_is(Op::add, fuser.only_reader(own->output)) : nullptr;
  if (sum == nullptr) return;
  const ir::ValueId residual = sum->inputs[sum->inputs[0] == own->output ? 1 : 0];
  const ir::Node* other = if_is(Op::dequantize, fuser.only_producer(residual));
  const ir::Node* relu = if_is(Op::relu, fuser.only_reader(sum->output));
  const ir::Node* end =
      if_is(Op::quantize, fuser.only_reader((relu != nullptr ? relu : sum)->output));
  if (other == nullptr || end == nullptr || graph.type(residual) != graph.type(own->output) ||
      graph.is_constant(other->inputs[0]))
    return;
  for (const ir::Node* node : {own, sum, other, relu, end}) {
    if (node != nullptr) fuser.take(*node);
  }
  gemm.requantization->residual = qparams_of(graph, *other);
  gemm.requantization->total = {relu != nullptr ? Bounds{.lowest = 0} : Bounds(),
                                qparams_of(graph, *end)};
  gemm.byte_residual = other->inputs[0];
  gemm.byte_output = end->output;
}

}  // namespace

bool multiplies_bytes(const Fuser& fuser, const ir::Node& node) {
  if (node.op != Op::quantized_matmul && node.op != Op::quantized_conv) return false;
  const ir::Graph& graph = fuser.graph;
  const ir::Node* source = if_is(Op::dequantize, fuser.only_producer(node.inputs[0]));
  if (source == nullptr || !graph.is_constant(node.inputs[1]) ||
      graph.type(node.inputs[1]).rank() != 1 || graph.is_constant(source->inputs[0]))
    return false;
  const auto* own = reinterpret_cast<const float*>(graph.values[node.inputs[1]].data.get());
  const Qparams given = qparams_of(graph, *source);
  return own[0] == given.scale && own[1] == static_cast<float>(given.zero);
}

bool convolves_bytes(const Fuser& fuser, const FusedGemm& fused) {
  const ir::Graph& graph = fuser.graph;
  const ir::Node& node = *fused.node;
  const auto is_constant = [&](ir::ValueId id) { return graph.is_constant(id); };
  if (node.op != Op::conv || !node.attrs.flag("channels_last") ||
      graph.type(node.output).rank() > 4 ||
      !std::ranges::all_of(std::span(node.inputs).subspan(1), is_constant))
    return false;
  const std::vector<std::int64_t> weights = graph.extents(node.inputs[1]);
  const ir::Node* source = if_is(Op::dequantize, fuser.only_producer(node.inputs[0]));
  return weights[1] == 1 && weights[0] == node.attrs.integer("groups") && source != nullptr &&
         !is_constant(source->inputs[0]) && final_quantize(fuser, fused) != nullptr;
}

QuantizedGemm take_bytes(Fuser& fuser, const FusedGemm& fused) {
  const ir::Graph& graph = fuser.graph;
  const ir::Node& source = *graph.producer(fused.node->inputs[0]);
  fuser.take(source);
  QuantizedGemm gemm{fused, {{source.inputs[0], qparams_of(graph, source)}}};
  const ir::Node* end = final_quantize(fuser, fused);
  if (end == nullptr) return gemm;
  fuser.take(*end);
  gemm.requantization = {.sums = {*bounds_of(graph, fused.epilogue), qparams_of(graph, *end)}};
  gemm.byte_output = end->output;
  if (fused.node->op != Op::conv) take_byte_residual(fuser, gemm);
  return gemm;
}

std::string decline_quantized(const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::choose_grid) return "";
  if (node.op == Op::quantize || node.op == Op::dequantize)
    return "its element-wise chains cover it";

  const auto weights = std::span(node.inputs).last(3);
  if (!std::ranges::all_of(weights, [&](ir::ValueId id) { return graph.is_constant(id); })) {
    return "its quantised matmuls are by constants";
  }
  if (node.op == Op::quantized_matmul) return "";
  if (node.op == Op::quantized_conv) {
    const bool fits =
        graph.type(node.output).rank() <= 4 && ir::product(graph.shape(weights[0])) != 0;
    return fits ? "" : "its quantised convolutions have one or two axes, and some weights";
  }
  const ir::DType dtype = graph.type(node.output).dtype;
  if (dtype != ir::DType::f32 && !ir::is_half(dtype)) return "its fused kernels are for f32";
  if (!graph.shape(node.inputs[0]).back().is_constant()) return "its rows have a fixed length";
  const std::int64_t bytes = graph.extents(weights[0])[2];
  return bytes > 0 && bytes % 4 == 0 ? "" : "its blocks of weights are multiples of 32 bits";
}

}  // namespace plait::cpu
