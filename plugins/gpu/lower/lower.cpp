#include "plugins/gpu/lower/lower.h"

#include <algorithm>
#include <functional>

#include "base/fault.h"
#include "graph/passes/channels_last.h"
#include "graph/passes/passes.h"
#include "kernels/gpu/window.h"
#include "kernels/reference/evaluate.h"
#include "plugins/gpu/lower/projections.h"
#include "plugins/gpu/lower/steps.h"

namespace plait::gpu {
namespace {

using ir::DType;
using ir::Op;
using steps::Compilation;

// A kernel has at most 128 arguments, and an input that is broadcast takes one for each axis.
constexpr std::size_t kChainValues = 24;
constexpr std::size_t kHighRankChainValues = 8;
constexpr std::size_t kActivationValues = 16;
constexpr std::int64_t kMostRanked = 64;

using Fuser = sdk::Fuser<Compilation>;

bool is_elementwise(const ir::Node& node) { return ir::info(node.op).elementwise; }
bool is_relu(const ir::Node& node) { return node.op == Op::relu; }
bool is_product(const ir::Node& node) { return node.op == Op::matmul || node.op == Op::conv; }
bool is_window(const ir::Node& node) {
  return node.op == Op::conv || node.op == Op::max_pool || node.op == Op::avg_pool;
}

bool only_moves(const ir::Node& node) {
  return (node.op >= Op::dims && node.op <= Op::gather) || node.op == Op::bitcast ||
         (node.op == Op::scatter && node.attrs.text("combine") == "replace");
}

/// What a matmul reads for an operand: what was there before its last two axes were exchanged.
ir::ValueId take_matrix(Fuser& fuser, ir::ValueId id) {
  const ir::Node* transpose = fuser.graph.producer(id, Op::transpose);
  if (transpose == nullptr) return id;
  if (fuser.transposed_weights[id]) {
    fuser.take(*transpose);
    return transpose->inputs[0];
  }
  std::vector<std::int64_t> exchanged = ir::unpermuted(fuser.graph, id).axes;
  std::iter_swap(exchanged.end() - 1, exchanged.end() - 2);
  const bool fits =
      fuser.enabled("fuse-transposes") && transpose->attrs.integers("perm") == exchanged;
  return fits ? fuser.take_input_transpose(id).stored : id;
}

void fuse_gemm(Fuser& fuser, const ir::Node& node) {
  if (!is_product(node)) return;
  fuser.take(node);
  sdk::FusedGemm gemm = ir::is_float(fuser.compilation.dtype(node.output))
                            ? fuser.take_gemm(node, is_relu, is_elementwise, kActivationValues)
                            : sdk::FusedGemm{&node, {.output = node.output}};
  for (std::size_t i = 0; i < 2; ++i) {
    gemm.stored[i] = node.op == Op::matmul ? take_matrix(fuser, node.inputs[i]) : node.inputs[i];
    gemm.transposed[i] = gemm.stored[i] != node.inputs[i];
  }
  fuser.place(gemm.epilogue.output, node.op == Op::conv ? steps::add_conv : steps::add_matmul,
              gemm);
}

void fuse_packed_gemm(Fuser& fuser, const ir::Node& node) {
  if (node.op != Op::packed_matmul && node.op != Op::quantized_matmul) return;
  const bool is_packed = node.op == Op::packed_matmul;
  sdk::FusedGemm gemm = fuser.take_gemm(node, is_relu, is_elementwise, kActivationValues);
  gemm.stored = {node.inputs[0], node.inputs[is_packed ? 1 : 2]};
  is_packed ? fuser.place_projection(gemm, 1, steps::add_packed_matmuls)
            : fuser.place(gemm.epilogue.output, steps::add_quantized_matmul, gemm);
}

/// Takes the slice that picks an operand's heads, if there is one.
std::optional<steps::Heads> take_heads(Fuser& fuser, ir::Permuted& operand) {
  const ir::Node* slice = fuser.only_producer(operand.stored);
  if (slice == nullptr || slice->op != Op::slice) return std::nullopt;
  const ir::Shape& part = fuser.graph.shape(slice->output);
  for (const std::size_t axis : std::span(operand.axes).first(part.size() - 2)) {
    ir::Shape whole = fuser.graph.shape(slice->inputs[0]);
    ir::Shape starts = slice->attrs.dims("starts");
    whole[axis] = part[axis];
    const ir::Dim first = std::exchange(starts[axis], 0);
    if (whole == part && starts == ir::Shape(part.size(), 0) &&
        slice->attrs.dims("steps") == ir::Shape(part.size(), 1) && first.is_constant() &&
        part[axis].is_constant()) {
      fuser.take(*slice);
      operand.stored = slice->inputs[0];
      return steps::Heads{axis, first.constant(), part[axis].constant()};
    }
  }
  return std::nullopt;
}

void fuse_attention(Fuser& fuser, const ir::Node& node) {
  if (node.op != Op::attention) return;
  sdk::FusedAttention fused = fuser.take_attention(node, /*dense_rows=*/true);
  steps::HeadsOfOperands heads;
  for (std::size_t i = 0; i < (fused.pages ? 1 : 3) && fuser.enabled("fuse-transposes"); ++i)
    heads[i] = take_heads(fuser, fused.operands[i]);
  fuser.place(fused.operands[3].stored, steps::add_attention, fused, heads);
}

void fuse_chain(Fuser& fuser, const ir::Node& node) {
  if (!is_elementwise(node)) return;
  const std::size_t most =
      fuser.compilation.rank(node.output) > 4 ? kHighRankChainValues : kChainValues;
  fuser.place(node.output, steps::add_chain,
              fuser.take_chain(node, is_elementwise, fuser.enabled("fuse-chains") ? most : 0));
}

void add_view(Compilation& compilation, const ir::Node& node) {
  compilation.lowering.alias(node.output, node.inputs[0]);
}

// `decline` must know the operators that these start from.
constexpr auto kFusions = std::to_array<Fuser::Rule>({
    {fuse_gemm, {"fuse-epilogues", "fuse-transposes"}},
    {fuse_packed_gemm, {"fuse-epilogues", "merge-projections"}},
    {fuse_attention, {"fuse-transposes"}},
    {fuse_chain, {"fuse-chains"}, /*backwards=*/true},
});

constexpr auto kKernels = std::to_array<Fuser::Kernel>({
    {Op::reshape, add_view},
    {Op::bitcast, add_view},
    {Op::iota, steps::add_sequence},
    {Op::uniform, steps::add_sequence},
    {Op::dims, steps::add_dims},
    {Op::transpose, steps::add_transpose},
    {Op::broadcast, steps::add_broadcast},
    {Op::slice, steps::add_slice},
    {Op::concat, steps::add_concat},
    {Op::pad, steps::add_pad},
    {Op::gather, steps::add_gather},
    {Op::scatter, steps::add_scatter},
    {Op::top_k, steps::add_top_k},
    {Op::cumsum, steps::add_line},
    {Op::cumprod, steps::add_line},
    {Op::log_cumsum_exp, steps::add_line},
    {Op::softmax, steps::add_line},
    {Op::layer_norm, steps::add_norm},
    {Op::rms_norm, steps::add_norm},
    {Op::max_pool, steps::add_pool},
    {Op::avg_pool, steps::add_pool},
    {Op::reduce_sum, steps::add_reduction},
    {Op::reduce_mean, steps::add_reduction},
    {Op::reduce_prod, steps::add_reduction},
    {Op::reduce_min, steps::add_reduction},
    {Op::reduce_max, steps::add_reduction},
});

}  // namespace

std::string decline(const Traits& traits, const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::slice && graph.producer(node.inputs[0], Op::suppress) != nullptr) {
    return "it is cheaper where the boxes are suppressed";
  }
  if (only_moves(node) || steps::keeps_weights_packed(graph, node)) return "";
  if (std::ranges::count(kKernels, node.op, &Fuser::Kernel::op) == 0 && !is_elementwise(node) &&
      !is_product(node) && node.op != Op::attention) {
    return "it has no kernel for this operator";
  }
  std::vector<ir::ValueId> operands = node.inputs;
  operands.push_back(node.output);
  for (const ir::ValueId id : operands) {
    const DType dtype = graph.type(id).dtype;
    if (ir::is_minifloat(dtype) || (dtype == DType::f64 && !traits.has_f64))
      return base::str("it cannot compute in ", dtype);
  }
  const ir::Type& type = graph.type(node.output);
  if (node.op == Op::attention && type.dtype == DType::f64) return "its fused kernel sums in f32";
  if (is_window(node) && type.rank() - 2 > kernels::kMaxWindowAxes)
    return base::str("its windows have at most ", kernels::kMaxWindowAxes, " axes");
  if (node.op == Op::top_k && !ir::always_at_most(type.shape.back(), kMostRanked) &&
      !ir::always_at_most(graph.shape(node.inputs[0])[type.rank() - 1], kMostRanked)) {
    return base::str("it ranks at most ", kMostRanked, " elements");
  }
  return "";
}

sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& settings, Builder& builder) {
  const ir::PassEnabled& enabled = settings.pass_enabled;
  // Convolutions have no other layout. Pools have both, and follow them.
  if (std::ranges::count(graph.nodes, Op::conv, &ir::Node::op) > 0)
    ir::use_channels_last(graph, [](const ir::Graph&, const ir::Node&) { return true; });
  // That, and the expansion of composites, leave work to these.
  if (enabled("fold-constants")) ir::fold_constants(graph, reference::evaluate);
  if (enabled("simplify")) ir::simplify(graph);
  if (enabled("merge-duplicates")) ir::merge_duplicates(graph);
  if (enabled("merge-projections") && merge_projections(graph)) {
    // Layers that share their weights share the joined ones.
    ir::merge_duplicates(graph);
    ir::fold_constants(graph, reference::evaluate);
  }

  Compilation compilation{sdk::Lowering(std::move(graph)), builder, builder.traits(),
                          enabled("vendor-libraries")};
  if (settings.precision == PLAIT_PRECISION_F16) compilation.weights = DType::f16;
  if (settings.precision == PLAIT_PRECISION_BF16) compilation.weights = DType::bf16;
  Fuser::add_steps(compilation, enabled, kFusions, kKernels);
  return std::move(compilation.lowering);
}

}  // namespace plait::gpu
