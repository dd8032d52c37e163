#include "plugins/cpu/narrow.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/passes/widen.h"
#include "kernels/cpu/chain.h"
#include "plugins/cpu/epilogue.h"

namespace plait::cpu {
namespace {

using ir::Op;

/// The cast that widens a product's constant matrix, and that nothing else reads.
const ir::Node* widening_of_weights(const ir::Graph& graph, const std::vector<int>& uses,
                                    const ir::Node& node) {
  if (node.op != Op::matmul || uses[node.inputs[1]] != 1) return nullptr;
  const ir::Node* cast = graph.producer(node.inputs[1], Op::cast);
  if (cast == nullptr || graph.type(cast->output).dtype != ir::DType::f32) return nullptr;
  const ir::Type& type = graph.type(cast->inputs[0]);
  return graph.is_constant(cast->inputs[0]) && ir::is_half(type.dtype) && type.rank() == 2
             ? cast
             : nullptr;
}

}  // namespace

std::string decline_quantized(const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::choose_grid) return "";
  if (node.op == Op::quantize || node.op == Op::dequantize)
    return "its element-wise chains cover it";

  const auto weights = std::span(node.inputs).last(3);
  if (!std::ranges::all_of(weights, [&](ir::ValueId id) { return graph.is_constant(id); })) {
    return "its quantised products are by constants";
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

void plan_narrow_steps(Compilation& compilation, ir::Fusion& fusion, const ir::PassEnabled& enabled,
                       const Planner& plan) {
  const ir::Graph& graph = compilation.graph();
  const std::vector<int> uses = graph.use_counts();
  const bool fuse = enabled("fuse-epilogues");
  const bool merge = enabled("merge-projections");
  std::map<std::pair<ir::ValueId, ir::ValueId>, std::vector<Product>> projections;
  for (const ir::Node& node : graph.nodes) {
    const ir::Node* cast = widening_of_weights(graph, uses, node);
    if (cast == nullptr && node.op != Op::quantized_matmul && node.op != Op::quantized_conv &&
        node.op != Op::packed_matmul)
      continue;
    if (cast != nullptr) fusion.take(*cast);
    fusion.take(node);
    Product product{&node, {.output = node.output}};
    if (fuse) {
      product.epilogue = fusion.take_epilogue(node, is_activation);
      fusion.take_curve(product.epilogue, std::bind_front(fits_chain, std::cref(graph)),
                        kMaxChainValues);
    }
    if (node.op != Op::quantized_matmul) {
      const auto add = node.op == Op::quantized_conv ? add_integer_conv : add_narrow_linear;
      plan(product.epilogue.output, [&compilation, add, product] { add(compilation, product); });
    } else if (merge && !product.epilogue.residual) {
      projections[{node.inputs[0], node.inputs[1]}].push_back(product);
    } else {
      plan(product.epilogue.output,
           [&compilation, product] { add_integer_linear(compilation, {&product, 1}); });
    }
  }
  for (const auto& [inputs, products] : projections) {
    plan(products[0].node->output,
         [&compilation, all = products] { add_integer_linear(compilation, all); });
  }
  for (const ir::Node& node : graph.nodes) {
    if (node.op != Op::choose_grid) continue;
    fusion.take(node);
    plan(node.output, [&] { add_choose_grid(compilation, node); });
  }
}

}  // namespace plait::cpu
