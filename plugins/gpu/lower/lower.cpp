#include "plugins/gpu/lower/lower.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "graph/ir/fault.h"
#include "graph/passes/channels_last.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "kernels/gpu/window.h"
#include "kernels/reference/evaluate.h"
#include "plugins/gpu/lower/steps.h"

namespace plait::gpu {
namespace {

using ir::DType;
using ir::Op;
using steps::Compilation;

// A kernel has at most 128 arguments, and an input that is broadcast takes one for each axis.
constexpr std::size_t kChainValues = 24;
constexpr std::size_t kHighRankChainValues = 8;
constexpr std::size_t kCurveValues = 16;
constexpr std::int64_t kMostRanked = 64;

using Adder = void (*)(Compilation&, const ir::Node&);

void add_view(Compilation& compilation, const ir::Node& node) {
  compilation.lowering.alias(node.output, node.inputs[0]);
}

/// For the operators that are never fused; else null.
Adder adder_of(Op op) {
  switch (op) {
    case Op::reshape:
    case Op::bitcast: return add_view;
    case Op::dims: return steps::add_dims;
    case Op::iota:
    case Op::uniform: return steps::add_sequence;
    case Op::transpose: return steps::add_transpose;
    case Op::broadcast: return steps::add_broadcast;
    case Op::slice: return steps::add_slice;
    case Op::concat: return steps::add_concat;
    case Op::pad: return steps::add_pad;
    case Op::gather: return steps::add_gather;
    case Op::scatter: return steps::add_scatter;
    case Op::cumsum:
    case Op::cumprod:
    case Op::log_cumsum_exp:
    case Op::softmax: return steps::add_line;
    case Op::layer_norm:
    case Op::rms_norm: return steps::add_norm;
    case Op::top_k: return steps::add_top_k;
    case Op::max_pool:
    case Op::avg_pool: return steps::add_pool;
    default: return ir::is_reduction(op) ? steps::add_reduction : nullptr;
  }
}

bool is_elementwise(const ir::Node& node) { return ir::info(node.op).elementwise; }
bool is_product(const ir::Node& node) { return node.op == Op::matmul || node.op == Op::conv; }
bool is_window(const ir::Node& node) {
  return node.op == Op::conv || node.op == Op::max_pool || node.op == Op::avg_pool;
}

bool only_moves(const ir::Node& node) {
  return (node.op >= Op::dims && node.op <= Op::gather) || node.op == Op::bitcast ||
         (node.op == Op::scatter && node.attrs.text("combine") == "replace");
}

/// Finds what shares a kernel with each node, and adds the steps in the order of their last nodes.
class Fuser {
 public:
  Fuser(Compilation& compilation, const ir::PassEnabled& enabled)
      : compilation_(compilation),
        graph_(compilation.graph()),
        fusion_(graph_),
        weights_(ir::transposed_weights(graph_)),
        epilogues_(enabled("fuse-epilogues")),
        transposes_(enabled("fuse-transposes")),
        chains_(enabled("fuse-chains")) {}

  void add_steps() {
    for (const ir::Node& node : graph_.nodes) {
      if (is_product(node)) fuse_product(node);
      if (node.op == Op::attention) fuse_attention(node);
    }
    for (const ir::Node& node : graph_.nodes | std::views::reverse) {
      if (fusion_.is_taken(node)) continue;
      if (is_elementwise(node)) {
        fuse_chain(node);
      } else {
        end_at(node.output) = [&] { adder_of(node.op)(compilation_, node); };
      }
    }
    for (const auto& add : adders_ | std::views::values) add();
  }

 private:
  std::function<void()>& end_at(ir::ValueId id) { return adders_[graph_.values[id].producer]; }

  /// The permutation that makes a value; empty if none does.
  std::vector<std::int64_t> permutation_of(ir::ValueId id) const {
    const ir::Node* node = graph_.producer(id, Op::transpose);
    return node != nullptr ? node->attrs.integers("perm") : std::vector<std::int64_t>();
  }

  /// What a product reads for an operand: what was there before its last two axes were exchanged.
  ir::ValueId take_matrix(ir::ValueId id) {
    if (weights_[id]) {
      fusion_.take(*graph_.producer(id));
      return graph_.producer(id)->inputs[0];
    }
    std::vector<std::int64_t> exchanged = ir::unpermuted(graph_, id).axes;
    std::iter_swap(exchanged.end() - 1, exchanged.end() - 2);
    const bool fits = transposes_ && permutation_of(id) == exchanged;
    return fits ? fusion_.take_input_transpose(id).stored : id;
  }

  void fuse_product(const ir::Node& node) {
    fusion_.take(node);
    steps::Product product{.node = &node, .epilogue = {.output = node.output}};
    for (std::size_t i = 0; i < 2; ++i) {
      product.stored[i] = node.op == Op::matmul ? take_matrix(node.inputs[i]) : node.inputs[i];
      product.transposed[i] = product.stored[i] != node.inputs[i];
    }
    if (epilogues_ && ir::is_float(compilation_.dtype(node.output))) {
      product.epilogue =
          fusion_.take_epilogue(node, [](const ir::Node& next) { return next.op == Op::relu; });
      fusion_.take_curve(product.epilogue, is_elementwise, kCurveValues);
    }
    end_at(product.epilogue.output) = [this, product] {
      (product.node->op == Op::conv ? steps::add_conv : steps::add_matmul)(compilation_, product);
    };
  }

  void fuse_attention(const ir::Node& node) {
    fusion_.take(node);
    std::array<ir::Permuted, 4> operands;
    for (std::size_t i = 0; i < 3; ++i) {
      const ir::ValueId id = transposes_
                                 ? fusion_.take_input_broadcast(node.inputs[i], i < 2 ? 1 : 2)
                                 : node.inputs[i];
      const std::vector<std::int64_t> perm = permutation_of(id);
      const bool keeps_rows = transposes_ && !perm.empty() && perm.back() == std::ssize(perm) - 1;
      operands[i] = keeps_rows ? fusion_.take_input_transpose(id) : ir::unpermuted(graph_, id);
    }
    operands[3] = transposes_ ? fusion_.take_output_transpose(node.output)
                              : ir::unpermuted(graph_, node.output);
    end_at(operands[3].stored) = [this, &node, operands] {
      steps::add_attention(compilation_, node, operands);
    };
  }

  void fuse_chain(const ir::Node& last) {
    const std::size_t most =
        compilation_.rank(last.output) > 4 ? kHighRankChainValues : kChainValues;
    end_at(last.output) = [this,
                           nodes = fusion_.take_chain(last, is_elementwise, chains_ ? most : 0)] {
      steps::add_chain(compilation_, nodes);
    };
  }

  Compilation& compilation_;
  const ir::Graph& graph_;
  ir::Fusion fusion_;
  std::vector<bool> weights_;
  bool epilogues_;
  bool transposes_;
  bool chains_;
  std::map<ir::NodeId, std::function<void()>> adders_;
};

}  // namespace

std::string decline(const Traits& traits, const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::slice && graph.producer(node.inputs[0], Op::suppress) != nullptr) {
    return "it is cheaper where the boxes are suppressed";
  }
  if (only_moves(node)) return "";
  if (adder_of(node.op) == nullptr && !is_elementwise(node) && !is_product(node) &&
      node.op != Op::attention) {
    return "it has no kernel for this operator";
  }
  std::vector<ir::ValueId> operands = node.inputs;
  operands.push_back(node.output);
  for (const ir::ValueId id : operands) {
    const DType dtype = graph.type(id).dtype;
    if (ir::is_minifloat(dtype) || (dtype == DType::f64 && !traits.has_f64))
      return ir::str("it cannot compute in ", dtype);
  }
  const ir::Type& type = graph.type(node.output);
  if (node.op == Op::attention && type.dtype == DType::f64) return "its fused kernel sums in f32";
  if (is_window(node) && type.rank() - 2 > kernels::kMaxWindowAxes)
    return ir::str("its windows have at most ", kernels::kMaxWindowAxes, " axes");
  if (node.op == Op::top_k && !ir::always_at_most(type.shape.back(), kMostRanked) &&
      !ir::always_at_most(graph.shape(node.inputs[0])[type.rank() - 1], kMostRanked)) {
    return ir::str("it ranks at most ", kMostRanked, " elements");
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

  Compilation compilation{sdk::Lowering(std::move(graph)), builder, builder.traits(),
                          enabled("vendor-libraries")};
  if (!enabled("processor-kernels")) compilation.traits.is_cpu = false;
  if (settings.precision == PLAIT_PRECISION_F16) compilation.weights = DType::f16;
  if (settings.precision == PLAIT_PRECISION_BF16) compilation.weights = DType::bf16;
  Fuser(compilation, enabled).add_steps();
  return std::move(compilation.lowering);
}

}  // namespace plait::gpu
