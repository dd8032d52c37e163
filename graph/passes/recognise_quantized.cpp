#include <algorithm>

#include "graph/ir/quantized.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/passes/quantized_weights.h"

namespace plait::ir {
namespace {

using Found = std::optional<ValueId>;

bool is_single(const Graph& graph, ValueId id) { return product(graph.shape(id)) == 1; }

bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

/// Training leaves real weights behind a `quantize`.
Found quantize_constant(Rewriter& b, const Node& node) {
  const auto is_constant = [&](ValueId id) { return b.graph().is_constant(id); };
  if (node.op != Op::quantize || !std::ranges::all_of(node.inputs, is_constant))
    return std::nullopt;
  return expand(b, node);
}

/// The `dequantize` nodes with a scale of 1 whose matmul or convolution `id` is.
struct UnscaledProduct {
  static std::optional<UnscaledProduct> find(const Graph& graph, ValueId id) {
    const Node* node = graph.producer(id);
    if (node == nullptr || (node->op != Op::matmul && node->op != Op::conv) ||
        node->inputs.size() != 2) {
      return std::nullopt;
    }
    const Node* left = graph.producer(node->inputs[0], Op::dequantize);
    const Node* right = graph.producer(node->inputs[1], Op::dequantize);
    for (const Node* side : {left, right}) {
      if (side == nullptr || scalar_value(graph, side->inputs[1]) != 1 ||
          !is_byte(graph.type(side->inputs[0]).dtype)) {
        return std::nullopt;
      }
    }
    return UnscaledProduct{*node, left->inputs, right->inputs};
  }

  ValueId scaled(Builder& b, ValueId left_scale, ValueId right_scale) const {
    b.set_name(node.name);
    const ValueId x = b.add(Op::dequantize, {left[0], left_scale, left[2]});
    return b.add(node.op, {x, b.add(Op::dequantize, {right[0], right_scale, right[2]})},
                 node.attrs);
  }

  Node node;
  std::vector<ValueId> left;
  std::vector<ValueId> right;
};

/// Integer sums that are only wanted as f32 are a matmul of f32.
Found real_matmul(Rewriter& b, const Node& cast) {
  ValueId sums = cast.inputs[0];
  if (b.dtype(cast.output) != DType::f32 || b.dtype(sums) != DType::i32) return std::nullopt;
  if (const Node* inner = b.graph().producer(sums, Op::cast)) sums = inner->inputs[0];
  const auto found = UnscaledProduct::find(b.graph(), sums);
  if (!found) return std::nullopt;
  const ValueId one = b.scalar(DType::f32, 1);
  return found->scaled(b, one, one);
}

/// Moves the scales that multiply such a matmul into its operands.
Found scaled_product(Rewriter& b, ValueId sums, ValueId factor) {
  const Graph& graph = b.graph();
  const auto found = UnscaledProduct::find(graph, sums);
  const Node* scales = graph.producer(factor, Op::mul);
  if (!found || scales == nullptr || b.dtype(sums) != DType::f32 || !b.has_one_use(sums))
    return std::nullopt;
  // Variable weights get no integer matmul, and in f32 only unscaled sums are exact.
  if (!graph.is_constant(found->right[0])) return std::nullopt;
  const Node* source = graph.producer(found->left[0], Op::quantize);
  for (int i = 0; source != nullptr && i < 2; ++i) {
    const ValueId left = scales->inputs[i];
    const ValueId right = scales->inputs[1 - i];
    const bool per_column =
        found->node.op == Op::matmul && b.shape(right) == Shape{b.shape(sums).back()};
    if (left == source->inputs[1] && b.rank(left) == 0 &&
        (per_column || (b.rank(right) <= 1 && is_single(graph, right)))) {
      return found->scaled(b, left, right);
    }
  }
  return std::nullopt;
}

Found move_scales(Rewriter& b, const Node& node) {
  if (node.op == Op::cast) return real_matmul(b, node);
  if (node.op != Op::mul) return std::nullopt;
  const Found found = scaled_product(b, node.inputs[0], node.inputs[1]);
  return found ? found : scaled_product(b, node.inputs[1], node.inputs[0]);
}

/// The `choose_grid` whose element `index` the value is.
Found chosen_qparams(const Graph& graph, ValueId id, int index) {
  if (const Node* view = graph.producer(id, Op::reshape)) id = view->inputs[0];
  const Node* part = graph.producer(id, Op::slice);
  if (part == nullptr || part->attrs.dims("starts") != Shape{index} ||
      graph.producer(part->inputs[0], Op::choose_grid) == nullptr) {
    return std::nullopt;
  }
  return part->inputs[0];
}

ValueId qparams_of(Builder& b, ValueId scale, ValueId zero) {
  const Node* narrowing = b.graph().producer(zero, Op::cast);
  const Found chosen = chosen_qparams(b.graph(), scale, 0);
  const bool is_signed = b.dtype(zero) == DType::i8;
  if (chosen && !is_signed && narrowing != nullptr &&
      chosen == chosen_qparams(b.graph(), narrowing->inputs[0], 1)) {
    return *chosen;
  }
  const ValueId offset = b.scalar(DType::f32, is_signed ? 128 : 0);
  const ValueId point = b.add(Op::add, {b.cast(b.reshape(zero, {1}), DType::f32), offset});
  return b.add(Op::concat, {b.reshape(scale, {1}), point}, {{"axis", 0}});
}

/// An operand that is dequantised from bytes with one scale and one zero point.
struct Quantized {
  static std::optional<Quantized> find(Builder& b, ValueId x) {
    const Graph& graph = b.graph();
    const Node* node = graph.producer(x, Op::dequantize);
    if (node == nullptr || b.dtype(x) != DType::f32) return std::nullopt;
    const ValueId scale = node->inputs[1];
    const ValueId zero = node->inputs[2];
    if (!is_byte(b.dtype(zero)) || !is_single(graph, scale) || !is_single(graph, zero)) {
      return std::nullopt;
    }
    // The matmul quantises its rows. That changes none that have these qparams already.
    const Node* source = graph.producer(node->inputs[0], Op::quantize);
    if (source != nullptr && source->inputs[1] == scale && source->inputs[2] == zero)
      x = source->inputs[0];
    const bool is_fixed = graph.is_constant(scale) && graph.is_constant(zero);
    return Quantized{x, qparams_of(b, scale, zero), is_fixed};
  }

  ValueId x = 0;
  ValueId qparams = 0;
  bool is_fixed = false;
};

Found integer_matmul(Rewriter& b, ValueId x, const QuantizedMatrix& weights) {
  auto left = weights.suits_integer_gemm() ? Quantized::find(b, x) : std::nullopt;
  if (!left) return std::nullopt;
  if (!left->is_fixed) {
    // With qparams of its own for each row, the rows of several requests can share a matmul.
    Shape rows = b.shape(x);
    rows.back() = 2;
    left->qparams = b.broadcast(left->qparams, rows);
  }
  const std::vector<ValueId> w = weights.integer_operands(b);
  return b.add(Op::quantized_matmul, {left->x, left->qparams, w[0], w[1], w[2]});
}

Found integer_convolution(Rewriter& b, const Node& conv) {
  if (conv.attrs.integer("groups") != 1 || conv.attrs.flag("channels_last")) return std::nullopt;
  const std::vector<ValueId> w = integer_filters(b, conv.inputs[1]);
  const auto image = w.empty() ? std::nullopt : Quantized::find(b, conv.inputs[0]);
  if (!image) return std::nullopt;
  const ValueId sums =
      b.add(Op::quantized_conv, {image->x, image->qparams, w[0], w[1], w[2]}, conv.attrs);
  if (conv.inputs.size() == 2) return sums;
  Shape per_filter(b.rank(sums) - 1, 1);
  per_filter[0] = b.shape(sums)[1];
  return b.add(Op::add, {sums, b.reshape(conv.inputs[2], per_filter)});
}

Found keep_weights_quantized(Rewriter& b, const Node& node) {
  if (node.op == Op::gather) return gather_quantized_rows(b, node);
  if (node.op == Op::conv) return integer_convolution(b, node);
  const DType dtype = b.dtype(node.output);
  if (node.op != Op::matmul || !is_float(dtype) || dtype == DType::f64) return std::nullopt;
  const auto weights = QuantizedMatrix::find(b.graph(), node.inputs[1]);
  if (!weights) return std::nullopt;
  const Found found = integer_matmul(b, node.inputs[0], *weights);
  return found ? found : weights->weight_only_matmul(b, node.inputs[0]);
}

/// `q` as f32, without ever being an integer, if it comes from a `quantize` by a few moves.
Found real_values(Builder& b, ValueId q, int moves_left = 4) {
  const Node* producer = b.graph().producer(q);
  if (producer == nullptr) return std::nullopt;
  const Node node = *producer;
  const DType dtype = b.dtype(q);
  if (node.op == Op::quantize && size_of(dtype) < 4) {
    return quantized_values(b, node.inputs[0], node.inputs[1], b.cast(node.inputs[2], DType::f32),
                            dtype);
  }
  const bool moves = node.op == Op::reshape || node.op == Op::transpose || node.op == Op::slice ||
                     node.op == Op::max_pool;
  const Found inner =
      moves && moves_left > 0 ? real_values(b, node.inputs[0], moves_left - 1) : std::nullopt;
  return inner ? Found(b.add(node.op, {*inner}, node.attrs)) : std::nullopt;
}

/// What no matmul has absorbed is element-wise arithmetic, which folds and fuses like any other.
Found dissolve_dequantize(Rewriter& b, const Node& node) {
  if (node.op != Op::dequantize) return std::nullopt;
  if (const Found filters = dequantize_filters(b, node)) return filters;
  Node real = node;
  if (const Found quants = real_values(b, node.inputs[0])) real.inputs[0] = *quants;
  return expand(b, real);
}

Found dissolve_quantize(Rewriter& b, const Node& node) {
  return node.op == Op::quantize ? Found(expand(b, node)) : std::nullopt;
}

}  // namespace

bool recognise_quantized(Graph& graph, Evaluator evaluator) {
  const auto converts = [](const Node& node) {
    return node.op == Op::quantize || node.op == Op::dequantize;
  };
  if (std::ranges::none_of(graph.nodes, converts)) return false;
  rewrite(graph, quantize_constant);
  fold_constants(graph, evaluator);
  for (const auto rule :
       {move_scales, keep_weights_quantized, dissolve_dequantize, dissolve_quantize}) {
    rewrite(graph, rule);
  }
  return true;
}

}  // namespace plait::ir
