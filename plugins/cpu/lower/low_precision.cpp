#include "plugins/cpu/lower/low_precision.h"

#include "graph/passes/widen.h"

#include <algorithm>

namespace plait::cpu {

using ir::Op;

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
