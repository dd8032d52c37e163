#include <algorithm>
#include <vector>

#include "graph/passes/passes.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/reference/evaluate.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {
namespace {

/// The reference would take longer over a layer's matmul than all the rest of the compilation.
void evaluate(const ir::Call& call) {
  if (call.op != ir::Op::matmul || call.output.dtype != ir::DType::f32 ||
      call.inputs[1].extents.size() != 2 || volume(call.inputs[1].extents) == 0) {
    return reference::evaluate(call);
  }
  const std::int64_t size_k = call.inputs[1].extents[0];
  const std::int64_t columns = call.inputs[1].extents[1];
  const Range panels{0, panel_count(columns)};
  std::vector<float> packed(static_cast<std::size_t>(packed_size(size_k, columns)));
  pack({static_cast<const float*>(call.inputs[1].data), size_k, columns, columns}, panels,
       packed.data());
  gemm({.left = static_cast<const float*>(call.inputs[0].data),
        .left_stride = size_k,
        .right = packed.data(),
        .size_k = size_k,
        .columns = columns,
        .output = static_cast<float*>(call.output.data),
        .output_stride = columns},
       {0, volume(call.output.extents) / columns}, panels);
}

bool is_constant_layer(const ir::Graph& graph, const ir::Node& node) {
  // Attention's expansion takes memory out of proportion.
  return ir::info(node.op).composite && !ir::picks_elements(node.op) &&
         node.op != ir::Op::attention && graph.type(node.output).dtype == ir::DType::f32 &&
         node.op < ir::Op::quantize &&
         std::ranges::all_of(node.inputs, [&](ir::ValueId id) { return graph.is_constant(id); });
}

}  // namespace

void fold_constant_layers(ir::Graph& graph) {
  constexpr int kMostRounds = 4;
  const auto is_layer = [&](const ir::Node& node) { return is_constant_layer(graph, node); };
  for (int round = 0; round < kMostRounds && std::ranges::any_of(graph.nodes, is_layer); ++round) {
    ir::rewrite(graph, [&](ir::Rewriter& b, const ir::Node& node) {
      return is_layer(node) ? std::optional(ir::expand(b, node)) : std::nullopt;
    });
    ir::fold_constants(graph, evaluate);
  }
}

}  // namespace plait::cpu
