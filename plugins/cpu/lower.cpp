#include "plugins/cpu/lower.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "graph/ir/quantized.h"
#include "graph/passes/channels_last.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/passes/widen.h"
#include "kernels/cpu/bf16_gemm.h"
#include "kernels/cpu/chain.h"
#include "kernels/reference/evaluate.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/narrow.h"
#include "plugins/cpu/steps.h"

namespace plait::cpu {
namespace {

using ir::Op;

// Weights that stay in the last-level cache cost little to read again, so a group of such a model
// gains most by keeping its activations in the core's own cache.
constexpr std::int64_t kCachedWeights = 16 << 20;
constexpr std::size_t kCachedActivations = 1 << 20;

bool is_f32(const ir::Graph& graph, const ir::Node& node) {
  return graph.type(node.output).dtype == ir::DType::f32;
}

bool has_tuned_conv(const ir::Graph& graph, const ir::Node& node) {
  return node.op == Op::conv && is_f32(graph, node) && graph.type(node.output).rank() <= 5 &&
         ir::constants_of(graph.shape(node.inputs[1])) &&
         ir::product(graph.shape(node.inputs[1])) != 0;
}

bool wants_channels_last(const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::conv) return has_tuned_conv(graph, node);
  return is_f32(graph, node) && graph.type(node.output).rank() <= 4;
}

void add_single(Compilation& compilation, const ir::Node& node) {
  switch (node.op) {
    case Op::rms_norm:
    case Op::layer_norm: return add_layer_norm(compilation, node);
    case Op::log_softmax:
    case Op::softmax: return add_softmax(compilation, node);
    case Op::reduce_sum:
    case Op::reduce_mean:
    case Op::reduce_min:
    case Op::reduce_max:
    case Op::reduce_prod:
    case Op::arg_max:
    case Op::cumprod:
    case Op::cumsum: return add_reduction(compilation, node);
    case Op::max_pool:
    case Op::max_pool_indices:
    case Op::col2im:
    case Op::avg_pool: return add_pool(compilation, node);
    case Op::transpose:
    case Op::slice:
    case Op::broadcast: return add_strided_copy(compilation, node);
    case Op::concat: return add_concat(compilation, node);
    case Op::pad: return add_pad(compilation, node);
    case Op::gather: return add_gather(compilation, node);
    case Op::gather_elements: return add_gather_elements(compilation, node);
    case Op::compress: return add_compress(compilation, node);
    case Op::resample: return add_resample(compilation, node);
    case Op::grid_sample: return add_grid_sample(compilation, node);
    case Op::scatter: return add_scatter(compilation, node);
    case Op::iota: return add_iota(compilation, node);
    case Op::dims: return add_dims(compilation, node);
    default: return compilation.lowering.add_reference(node);
  }
}

/// Divides the nodes among steps. A step runs in the place of its last node, where all that it
/// reads has been computed.
class Scheduler {
 public:
  Scheduler(Compilation& compilation, const ir::PassEnabled& enabled)
      : compilation_(compilation),
        graph_(compilation.graph()),
        fusion_(graph_),
        transposed_(ir::transposed_weights(graph_)) {
    // In order of gain: a node that two steps could absorb goes to the first that asks.
    plan_narrow_steps(compilation, fusion_, enabled, std::bind_front(&Scheduler::plan, this));
    plan_products(enabled("fuse-epilogues"), enabled("merge-projections"));
    plan_transposed_weights(enabled("share-tables") && !compilation.bf16);
    plan_attention(enabled("fuse-transposes"));
    plan_batched(enabled("fuse-transposes"));
    plan_chains(enabled("fuse-chains"));
    for (const ir::Node& node : graph_.nodes) {
      if (!fusion_.is_taken(node)) plan(node.output, [&] { add_single(compilation_, node); });
    }
  }

  void add_steps() const {
    for (const auto& [place, add] : steps_) add();
  }

 private:
  void plan(ir::ValueId last, std::function<void()> add) {
    steps_[graph_.values[last].producer] = std::move(add);
  }

  bool is_linear(const ir::Node& product) const {
    const ir::ValueId right = product.inputs[1];
    return transposed_[right] || (graph_.is_constant(right) && graph_.type(right).rank() == 2);
  }

  ir::Epilogue take_epilogue(const ir::Node& product) {
    ir::Epilogue epilogue = fusion_.take_epilogue(product, is_activation);
    fusion_.take_curve(
        epilogue, [&](const ir::Node& node) { return fits_chain(graph_, node); }, kMaxChainValues);
    return epilogue;
  }

  /// Packing does these transpositions. A table that is packed anyway is not kept a second time.
  void plan_transposed_weights(bool share) {
    std::map<ir::ValueId, ir::ValueId> tables;
    for (const ir::Node& node : graph_.nodes) {
      if (!transposed_[node.output]) continue;
      fusion_.take(node);
      if (share) tables[node.inputs[0]] = node.output;
    }
    for (const ir::Node& node : graph_.nodes) {
      if (node.op != Op::gather || node.attrs.integer("axis") != 0 || fusion_.is_taken(node))
        continue;
      const auto table = tables.find(node.inputs[0]);
      if (table == tables.end()) continue;
      fusion_.take(node);
      plan(node.output,
           [this, &node, id = table->second] { add_packed_gather(compilation_, node, id); });
    }
  }

  void plan_products(bool fuse, bool merge) {
    std::map<ir::ValueId, std::vector<Product>> projections;
    for (const ir::Node& node : graph_.nodes) {
      if (fusion_.is_taken(node)) continue;
      if (!(node.op == Op::matmul && is_f32(graph_, node)) && !has_tuned_conv(graph_, node))
        continue;
      fusion_.take(node);
      const Product product{&node,
                            fuse ? take_epilogue(node) : ir::Epilogue{.output = node.output}};
      if (node.op == Op::conv) {
        plan(product.epilogue.output, [this, product] { add_conv(compilation_, product); });
      } else if (!is_linear(node)) {
        plan(product.epilogue.output, [this, product] { add_matmul(compilation_, product); });
      } else if (merge && !product.epilogue.residual) {
        projections[node.inputs[0]].push_back(product);
      } else {
        plan(product.epilogue.output, [this, product] { add_linear(compilation_, {&product, 1}); });
      }
    }
    // These read only their common input and constants, so all can run as early as the first.
    for (const auto& [input, products] : projections) {
      plan(products[0].node->output, [this, all = products] { add_linear(compilation_, all); });
    }
  }

  void plan_attention(bool fuse) {
    for (const ir::Node& node : graph_.nodes) {
      if (node.op != Op::attention) continue;
      fusion_.take(node);
      std::array<ir::Permuted, 4> operands;
      for (std::size_t i = 0; i < 3; ++i) {
        operands[i] = fuse ? fusion_.take_input_transpose(
                                 fusion_.take_input_broadcast(node.inputs[i], i < 2 ? 1 : 2))
                           : ir::unpermuted(graph_, node.inputs[i]);
      }
      operands[3] =
          fuse ? fusion_.take_output_transpose(node.output) : ir::unpermuted(graph_, node.output);
      plan(operands[3].stored,
           [this, &node, operands] { add_attention(compilation_, node, operands); });
    }
  }

  void plan_batched(bool fuse) {
    for (const ir::Node& node : graph_.nodes) {
      if (!is_batched(graph_, node)) continue;
      fusion_.take(node);
      const ir::Permuted input = fuse && node.op == Op::top_k
                                     ? fusion_.take_input_transpose(node.inputs[0])
                                     : ir::unpermuted(graph_, node.inputs[0]);
      const ir::ValueId output =
          node.op == Op::suppress ? fusion_.take_row_starts(node.output) : node.output;
      plan(output,
           [this, &node, input, output] { add_batched(compilation_, node, input, output); });
    }
  }

  void plan_chains(bool fuse) {
    const auto fusable = [&](const ir::Node& node) { return fits_chain(graph_, node); };
    for (const ir::Node& node : graph_.nodes | std::views::reverse) {
      if (fusion_.is_taken(node)) continue;
      const ir::Node* last =
          fuse && can_reduce_chain(graph_, node) ? fusion_.only_producer(node.inputs[0]) : nullptr;
      if (last != nullptr && fusable(*last)) {
        fusion_.take(node);
        plan(node.output,
             [this, &node, chain = fusion_.take_chain(*last, fusable, kMaxChainValues)] {
               add_reduced_chain(compilation_, chain, node);
             });
      }
      if (!fusable(node)) continue;
      plan(node.output,
           [this, chain = fusion_.take_chain(node, fusable, fuse ? kMaxChainValues : 0)] {
             add_chain(compilation_, chain);
           });
    }
  }

  Compilation& compilation_;
  const ir::Graph& graph_;
  ir::Fusion fusion_;
  std::vector<bool> transposed_;
  std::map<ir::NodeId, std::function<void()>> steps_;
};

}  // namespace

sdk::StepSpec spec_of(const ir::Graph& graph, const ir::Node& node, int row_axes) {
  return {.kernel = std::string(ir::info(node.op).name),
          .node = node.name,
          .inputs = node.inputs,
          .outputs = {node.output},
          .row_axes = row_axes == 0 || graph.is_constant(node.inputs[0]) ? 0 : row_axes,
          .flops = sdk::flops_of(graph, node)};
}

std::string decline(const ir::Graph& graph, const ir::Node& node) {
  if (!ir::info(node.op).composite) return "";
  if (ir::is_quantized(node.op)) return decline_quantized(graph, node);
  if (node.op == Op::gather_elements || node.op == Op::compress) return "";
  if (node.op == Op::resample) {
    return can_resample(graph, node) ? "" : "it blends f32, f64, u8 and i8";
  }
  if (ir::picks_elements(node.op)) {
    const auto in_f32 = [&](ir::ValueId id) { return graph.type(id).dtype == ir::DType::f32; };
    return std::ranges::all_of(node.inputs, in_f32) ? "" : "its fused kernels are for f32";
  }
  if (!is_f32(graph, node) && !ir::is_half(graph.type(node.output).dtype))
    return "its fused kernels are for f32";
  const bool is_softmax = node.op == Op::softmax || node.op == Op::log_softmax;
  if (is_softmax && node.attrs.integer("axis") != graph.type(node.output).rank() - 1) {
    return "its softmax is along the last axis";
  }
  const bool has_kernel = node.op == Op::gelu || is_softmax || node.op == Op::layer_norm ||
                          node.op == Op::rms_norm || node.op == Op::attention;
  return has_kernel ? "" : "it has no kernel for this composite";
}

void prepare(ir::Graph& graph, const sdk::CompileSettings& settings) {
  const ir::PassEnabled& enabled = settings.pass_enabled;

  // A composite that has been claimed has no other kernel.
  const bool widen_all = enabled("widen-halves");
  ir::widen_halves(
      graph, [&](const ir::Node& node) { return widen_all || ir::info(node.op).composite; },
      reference::evaluate);
  // Pools have both layouts, and follow the convolutions.
  const auto convolves = [](const ir::Node& node) {
    return node.op == Op::conv || node.op == Op::quantized_conv;
  };
  const bool turn_all = enabled("channels-last") && std::ranges::any_of(graph.nodes, convolves);
  const auto turns = [&](const ir::Graph& in, const ir::Node& node) {
    return ir::info(node.op).composite || (turn_all && wants_channels_last(in, node));
  };
  if (ir::use_channels_last(graph, turns)) {
    if (enabled("fold-constants")) ir::fold_constants(graph, reference::evaluate);
    if (enabled("simplify")) ir::simplify(graph);
    if (enabled("merge-duplicates")) ir::merge_duplicates(graph);
  }
  split_reductions(graph);
  if (settings.precision == PLAIT_PRECISION_F16) round_weights(graph, ir::DType::f16);
  if (settings.precision == PLAIT_PRECISION_BF16 && !has_bf16_gemm())
    round_weights(graph, ir::DType::bf16);
}

sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& settings) {
  const ir::PassEnabled& enabled = settings.pass_enabled;
  const bool bf16 = settings.precision == PLAIT_PRECISION_BF16 && has_bf16_gemm();
  Compilation compilation{.lowering = sdk::Lowering(std::move(graph)),
                          .threads = settings.threads,
                          .bf16 = bf16,
                          .saved = settings.saved,
                          .weights = WeightStore(settings.shared)};
  compilation.may_round = settings.precision != PLAIT_PRECISION_F32;
  if (enabled("winograd")) compilation.winograd_sides = choose_winograd_sides(compilation);
  Scheduler(compilation, enabled).add_steps();
  if (compilation.packed_bytes <= kCachedWeights)
    compilation.lowering.limit_group_bytes(kCachedActivations);
  return std::move(compilation.lowering);
}

}  // namespace plait::cpu
