#include "graph/passes/byte_activations.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

using Found = std::optional<ValueId>;

struct Qparams {
  double scale = 1;
  double zero = 0;

  /// Kernels merge scales, which could overflow if they were extreme.
  bool is_usable() const {
    return scale >= 0x1p-40 && scale <= 0x1p24 && zero >= 0 && zero <= 255 &&
           zero == std::round(zero);
  }
  bool operator==(const Qparams&) const = default;
};

Qparams qparams_of(const Graph& graph, const Node& node) {
  return {*scalar_value(graph, node.inputs[1]), *scalar_value(graph, node.inputs[2])};
}

ValueId convert(Builder& b, Op op, ValueId x, Qparams qparams) {
  return b.add(op, {x, b.scalar(DType::f32, qparams.scale), b.scalar(DType::u8, qparams.zero)});
}

bool only_moves(const Node& node) {
  return node.op == Op::reshape || node.op == Op::transpose || node.op == Op::slice ||
         (node.op == Op::max_pool && node.attrs.flag("channels_last"));
}

/// Goes back from `x` over a few moves, and lists them, last first.
std::vector<Node> step_over_moves(const Graph& graph, ValueId& x) {
  constexpr std::size_t kMostMoves = 6;
  std::vector<Node> moves;
  for (const Node* node = graph.producer(x);
       node != nullptr && only_moves(*node) && moves.size() < kMostMoves;
       node = graph.producer(x)) {
    x = moves.emplace_back(*node).inputs[0];
  }
  return moves;
}

ValueId repeat_moves(Builder& b, ValueId x, const std::vector<Node>& moves) {
  for (const Node& move : moves | std::views::reverse) x = b.add(move.op, {x}, move.attrs);
  return x;
}

/// Quantising changes nothing that was dequantised in the same way.
ValueId bytes_of(Builder& b, ValueId x, Qparams qparams) {
  ValueId source = x;
  const std::vector<Node> moves = step_over_moves(b.graph(), source);
  const Node* node = b.graph().producer(source, Op::dequantize);
  return node != nullptr && qparams_of(b.graph(), *node) == qparams
             ? repeat_moves(b, node->inputs[0], moves)
             : convert(b, Op::quantize, x, qparams);
}

/// If `x` is `op` of a value of its type and a number, goes back to that value.
std::optional<double> step_over(const Graph& graph, Op op, ValueId& x) {
  const Node* node = graph.producer(x, op);
  if (node == nullptr || graph.type(node->inputs[0]) != graph.type(x)) return std::nullopt;
  const std::optional<double> number = scalar_value(graph, node->inputs[1]);
  if (number) x = node->inputs[0];
  return number;
}

/// Matches what `recognise_quantized` makes of a `quantize` and a `dequantize`, from its end.
Found recognise_rounding(Rewriter& b, const Node& last) {
  const Graph& graph = b.graph();
  ValueId x = last.inputs[0];
  const auto scale = scalar_value(graph, last.inputs[1]);
  if (!scale || graph.type(x) != graph.type(last.output)) return std::nullopt;
  const auto zero = step_over(graph, Op::sub, x);
  const std::vector<Node> moves = step_over_moves(graph, x);
  const auto highest = step_over(graph, Op::min, x);
  const Node* choice = graph.producer(x, Op::select);
  if (!zero || !highest || choice == nullptr) return std::nullopt;
  const Node* test = graph.producer(choice->inputs[0], Op::less);
  const double lowest = *highest - 255;
  if (test == nullptr || test->inputs[1] != choice->inputs[1] ||
      graph.type(choice->inputs[1]) != graph.type(x) ||
      scalar_value(graph, test->inputs[0]) != lowest ||
      scalar_value(graph, choice->inputs[2]) != lowest || (lowest != 0 && lowest != -128))
    return std::nullopt;
  x = choice->inputs[1];
  if (step_over(graph, Op::add, x) != zero) return std::nullopt;
  const Node* rounding = graph.producer(x, Op::round);
  if (rounding == nullptr) return std::nullopt;
  x = rounding->inputs[0];
  const Qparams qparams{*scale, *zero - lowest};
  if (step_over(graph, Op::div, x) != scale || !qparams.is_usable()) return std::nullopt;
  return convert(b, Op::dequantize, repeat_moves(b, bytes_of(b, x, qparams), moves), qparams);
}

/// An integer matmul or convolution rounds its input too.
Found round_input(Rewriter& b, Node node) {
  const Value& given = b.graph().values[node.inputs[1]];
  if (!given.is_constant() || given.type.rank() != 1) return std::nullopt;
  const Qparams qparams{load_real(DType::f32, given.data.get(), 0),
                        load_real(DType::f32, given.data.get(), 1)};
  if (!qparams.is_usable()) return std::nullopt;
  node.inputs[0] = convert(b, Op::dequantize, bytes_of(b, node.inputs[0], qparams), qparams);
  return b.add(node.op, node.inputs, node.attrs);
}

Found dequantize_for_itself(Rewriter& b, Node node) {
  bool changes = false;
  for (ValueId& input : node.inputs) {
    const Node* source = b.graph().producer(input, Op::dequantize);
    if (source == nullptr) continue;
    input = b.add(Op::dequantize, source->inputs);
    changes = true;
  }
  return changes ? Found(b.add(node.op, node.inputs, node.attrs)) : std::nullopt;
}

}  // namespace

void use_byte_activations(Graph& graph) {
  const auto is_integer_gemm = [](const Node& node) {
    return node.op == Op::quantized_matmul || node.op == Op::quantized_conv;
  };
  if (std::ranges::none_of(graph.nodes, is_integer_gemm)) return;
  rewrite(graph, [&](Rewriter& b, const Node& node) -> Found {
    if (is_integer_gemm(node)) return round_input(b, node);
    const bool may_end_rounding = node.op == Op::mul && b.dtype(node.output) == DType::f32;
    return may_end_rounding ? recognise_rounding(b, node) : std::nullopt;
  });
  merge_duplicates(graph);
  rewrite(graph, dequantize_for_itself);
}

}  // namespace plait::ir
