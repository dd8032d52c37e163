#include "plugins/cpu/lower/lower.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "graph/ir/quantized.h"
#include "graph/passes/byte_activations.h"
#include "graph/passes/channels_last.h"
#include "graph/passes/passes.h"
#include "graph/passes/widen.h"
#include "kernels/cpu/elementwise/chain.h"
#include "kernels/reference/evaluate.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/lower/low_precision.h"
#include "plugins/cpu/lower/steps.h"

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

const GemmKernel& gemm_kernel_for(const sdk::CompileSettings& settings) {
  return gemm_kernel(settings.precision == PLAIT_PRECISION_BF16 ? GemmType::bf16 : GemmType::f32);
}

ir::NodeFilter chainable(const ir::Graph& graph) {
  return std::bind_front(fits_chain, std::cref(graph));
}

FusedGemm take_gemm(Fuser& fuser, const ir::Node& node) {
  return fuser.take_gemm(node, is_activation, chainable(fuser.graph), kMaxChainValues);
}

/// Takes the cast that widens a matmul's constant matrix, if nothing else reads it.
bool take_widening(Fuser& fuser, const ir::Node& node) {
  const ir::Node* cast = node.op == Op::matmul ? fuser.only_producer(node.inputs[1]) : nullptr;
  if (cast == nullptr || cast->op != Op::cast || !is_f32(fuser.graph, *cast)) return false;
  const ir::Type& type = fuser.graph.type(cast->inputs[0]);
  if (!fuser.graph.is_constant(cast->inputs[0]) || !ir::is_half(type.dtype) || type.rank() != 2)
    return false;
  fuser.take(*cast);
  return true;
}

void fuse_quantized_gemm(Fuser& fuser, const ir::Node& node) {
  if (multiplies_bytes(fuser, node)) {
    const QuantizedGemm gemm = take_bytes(fuser, take_gemm(fuser, node));
    fuser.place(gemm.output(), add_integer_gemm, gemm);
  } else if (node.op == Op::quantized_matmul) {
    fuser.place_projection(take_gemm(fuser, node), 2, add_integer_linear);
  } else if (node.op == Op::quantized_conv) {
    const QuantizedGemm gemm{take_gemm(fuser, node)};
    fuser.place(gemm.output(), add_integer_gemm, gemm);
  } else if (multiplies_blocks(fuser.graph, node)) {
    fuser.place_projection(take_gemm(fuser, node), 1, add_block_linear);
  } else if (node.op == Op::packed_matmul || take_widening(fuser, node)) {
    fuser.place_projection(take_gemm(fuser, node), 1, add_weight_only_linear);
  }
}

void place_conv(Fuser& fuser, const FusedGemm& first) {
  std::vector convs{first};
  while (fuser.enabled("fuse-convolutions") && fuser.compilation.gemm.type == GemmType::f32) {
    const ir::Node* next = fuser.only_reader(convs.back().epilogue.output);
    if (next == nullptr || !extends_separable(fuser.graph, convs, *next)) break;
    convs.push_back(take_gemm(fuser, *next));
  }
  if (convs.size() == 1) return fuser.place(first.epilogue.output, add_conv, first);
  fuser.place(convs.back().epilogue.output, add_separable, convs);
}

void fuse_gemm(Fuser& fuser, const ir::Node& node) {
  const ir::Graph& graph = fuser.graph;
  if (!(node.op == Op::matmul && is_f32(graph, node)) && !has_tuned_conv(graph, node)) return;
  const FusedGemm fused = take_gemm(fuser, node);
  const ir::ValueId right = node.inputs[1];
  if (node.op == Op::matmul && (fuser.transposed_weights[right] ||
                                (graph.is_constant(right) && graph.type(right).rank() == 2))) {
    return fuser.place_projection(fused, 1, add_linear);
  }
  if (convolves_bytes(fuser, fused)) {
    const QuantizedGemm gemm = take_bytes(fuser, fused);
    return fuser.place(gemm.output(), add_quantized_depthwise, gemm);
  }
  if (node.op == Op::conv) return place_conv(fuser, fused);
  const auto operand = [&](ir::ValueId id, bool dense_rows) {
    const ir::Node* transposition = graph.producer(id, Op::transpose);
    const bool fits =
        transposition != nullptr && fuser.enabled("fuse-transposes") &&
        (!dense_rows || transposition->attrs.integers("perm").back() == graph.type(id).rank() - 1);
    return fits ? fuser.take_input_transpose(id) : ir::unpermuted(graph, id);
  };
  fuser.place(fused.epilogue.output, add_matmul, fused, operand(node.inputs[0], true),
              operand(right, false));
}

/// Packing does these transpositions. A table that is packed anyway is not kept a second time.
void fuse_packed_weights(Fuser& fuser, const ir::Node& node) {
  if (fuser.transposed_weights[node.output]) return fuser.take(node);
  if (node.op != Op::gather || node.attrs.integer("axis") != 0) return;
  if (!fuser.enabled("share-tables") || fuser.compilation.gemm.type != GemmType::f32) return;
  for (const ir::Node* reader : fuser.readers(node.inputs[0]) | std::views::reverse) {
    if (!fuser.transposed_weights[reader->output]) continue;
    fuser.take(node);
    return fuser.place(node.output, add_packed_gather, std::cref(node), reader->output);
  }
}

void fuse_attention(Fuser& fuser, const ir::Node& node) {
  if (node.op != Op::attention) return;
  const sdk::FusedAttention fused = fuser.take_attention(node, /*dense_rows=*/false);
  fuser.place(fused.operands[3].stored, add_attention, fused);
}

void fuse_split_by_item(Fuser& fuser, const ir::Node& node) {
  if (!splits_by_item(fuser.graph, node)) return;
  fuser.take(node);
  const ir::Permuted input = node.op == Op::top_k && fuser.enabled("fuse-transposes")
                                 ? fuser.take_input_transpose(node.inputs[0])
                                 : ir::unpermuted(fuser.graph, node.inputs[0]);
  const ir::ValueId output =
      node.op == Op::suppress ? fuser.take_row_starts(node.output) : node.output;
  fuser.place(output, add_split_by_item, std::cref(node), input, output);
}

void fuse_gather_elements(Fuser& fuser, const ir::Node& node) {
  if (node.op != Op::gather_elements) return;
  fuser.take(node);
  const ir::ValueId indices = node.inputs[1];
  fuser.place(node.output, add_gather_elements, std::cref(node),
              fuser.enabled("fuse-transposes") ? fuser.take_input_broadcast(indices, 1) : indices);
}

void fuse_chain(Fuser& fuser, const ir::Node& node) {
  const ir::NodeFilter fusable = chainable(fuser.graph);
  const bool fuse = fuser.enabled("fuse-chains");
  if (fusable(node)) {
    const std::vector<const ir::Node*> nodes =
        fuser.take_chain(node, fusable, fuse ? kMaxChainValues : 0, /*shares=*/true);
    std::vector<const ir::Node*> slices;
    for (const ir::ValueId id : ir::inputs_of(nodes)) {
      const ir::Node* slice = fuser.graph.producer(id, Op::slice);
      if (!fuse || slice == nullptr || fuser.is_taken(*slice) || fuser.is_used_outside(id, nodes) ||
          !fits_chain_input(fuser.graph, *slice))
        continue;
      fuser.take(*slices.emplace_back(slice));
    }
    std::vector<ir::ValueId> outputs;
    for (const ir::Node* inner : std::span(nodes).first(nodes.size() - 1)) {
      if (fuser.is_used_outside(inner->output, nodes)) outputs.push_back(inner->output);
    }
    fuser.place(node.output, add_chain, nodes, slices, outputs);
  } else if (fuse && (can_reduce_chain(fuser.graph, node) || can_pool_chain(fuser.graph, node))) {
    const ir::Node* last = fuser.only_producer(node.inputs[0]);
    if (last == nullptr || !fusable(*last)) return;
    fuser.take(node);
    fuser.place(node.output, node.op == Op::avg_pool ? add_pooled_chain : add_reduced_chain,
                fuser.take_chain(*last, fusable, kMaxChainValues), std::cref(node));
  }
}

// In order of gain: a node that two steps could absorb goes to the first that asks.
constexpr auto kFusions = std::to_array<Fuser::Rule>({
    {fuse_quantized_gemm, {"fuse-epilogues", "merge-projections"}},
    {fuse_gemm, {"fuse-epilogues", "fuse-convolutions"}},
    {fuse_packed_weights, {"share-tables"}},
    {fuse_attention, {"fuse-transposes"}},
    {fuse_split_by_item, {"fuse-transposes"}},
    {fuse_gather_elements, {"fuse-transposes"}},
    {fuse_chain, {"fuse-chains"}, /*backwards=*/true},
});

constexpr auto kKernels = std::to_array<Fuser::Kernel>({
    {Op::rms_norm, add_layer_norm},
    {Op::layer_norm, add_layer_norm},
    {Op::log_softmax, add_softmax},
    {Op::softmax, add_softmax},
    {Op::reduce_sum, add_reduction},
    {Op::reduce_mean, add_reduction},
    {Op::reduce_min, add_reduction},
    {Op::reduce_max, add_reduction},
    {Op::reduce_prod, add_reduction},
    {Op::arg_max, add_reduction},
    {Op::cumprod, add_reduction},
    {Op::cumsum, add_reduction},
    {Op::max_pool, add_pool},
    {Op::max_pool_indices, add_pool},
    {Op::col2im, add_pool},
    {Op::avg_pool, add_pool},
    {Op::transpose, add_strided_copy},
    {Op::slice, add_strided_copy},
    {Op::broadcast, add_strided_copy},
    {Op::concat, add_concat},
    {Op::pad, add_pad},
    {Op::gather, add_gather},
    {Op::nonzero, add_nonzero},
    {Op::compress, add_compress},
    {Op::resample, add_resample},
    {Op::grid_sample, add_grid_sample},
    {Op::scatter, add_scatter},
    {Op::recurrence, add_recurrence},
    {Op::forest, add_forest},
    {Op::iota, add_iota},
    {Op::dims, add_dims},
    {Op::choose_grid, add_choose_qparams},
});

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
  if (node.op == Op::recurrence) return decline_recurrence(graph, node);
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

  if (enabled("fold-constants")) fold_constant_layers(graph);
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
  if (enabled("byte-activations")) ir::use_byte_activations(graph);
  split_reductions(graph);
  if (settings.precision == PLAIT_PRECISION_F16) round_weights(graph, ir::DType::f16);
  if (settings.precision == PLAIT_PRECISION_BF16 &&
      gemm_kernel_for(settings).type != GemmType::bf16)
    round_weights(graph, ir::DType::bf16);
}

sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& settings) {
  const ir::PassEnabled& enabled = settings.pass_enabled;
  Compilation compilation{.lowering = sdk::Lowering(std::move(graph)),
                          .threads = settings.threads,
                          .gemm = gemm_kernel_for(settings),
                          .saved = settings.saved,
                          .weights = WeightStore(settings.shared)};
  compilation.may_round = settings.precision != PLAIT_PRECISION_F32;
  if (enabled("winograd")) compilation.winograd_sides = choose_winograd_sides(compilation);
  Fuser::add_steps(compilation, enabled, kFusions, kKernels);
  if (compilation.packed_bytes <= kCachedWeights)
    compilation.lowering.limit_group_bytes(kCachedActivations);
  return std::move(compilation.lowering);
}

}  // namespace plait::cpu
