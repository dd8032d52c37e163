#include <algorithm>

#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

/// Whether `id` is one half of the last axis of x, from `start` on.
bool is_half(const Graph& graph, ValueId id, ValueId x, const Dim& start) {
  const Node* slice = graph.producer(id, Op::slice);
  if (slice == nullptr || slice->inputs[0] != x) return false;
  Shape doubled = graph.shape(id);
  Shape starts(doubled.size(), 0);
  doubled.back() = doubled.back() * 2;
  starts.back() = start;
  return doubled == graph.shape(x) && slice->attrs.dims("starts") == starts &&
         slice->attrs.dims("steps") == Shape(starts.size(), 1);
}

/// Whether `id` is Transformers' `rotate_half(x)`: the second half negated, and then the first.
bool rotates_half(const Graph& graph, ValueId id, ValueId x) {
  const Node* concat = graph.producer(id, Op::concat);
  if (concat == nullptr || concat->inputs.size() != 2 || graph.type(id) != graph.type(x) ||
      concat->attrs.integer("axis") != graph.type(x).rank() - 1)
    return false;
  const Node* negation = graph.producer(concat->inputs[0], Op::neg);
  const Dim half = graph.shape(concat->inputs[1]).back();
  return negation != nullptr && half.is_constant() && half != 0 &&
         is_half(graph, negation->inputs[0], x, half) && is_half(graph, concat->inputs[1], x, 0);
}

std::optional<ValueId> shorten(Rewriter& b, const Node& sum) {
  const Graph& graph = b.graph();
  if (sum.op != Op::add || !is_float(b.dtype(sum.output))) return std::nullopt;
  const Node* straight = graph.producer(sum.inputs[0], Op::mul);
  const Node* turned = graph.producer(sum.inputs[1], Op::mul);
  if (straight == nullptr || turned == nullptr) return std::nullopt;
  ValueId x = straight->inputs[0];
  ValueId cosines = straight->inputs[1];
  ValueId sines = turned->inputs[1];
  const int rank = b.rank(x);
  const auto spans_head = [&](ValueId id) {
    return b.rank(id) == rank && b.shape(id).back() == b.shape(x).back();
  };
  if (!rotates_half(graph, turned->inputs[0], x) || b.type(sum.output) != b.type(x) ||
      rank >= kMaxRank || !spans_head(cosines) || !spans_head(sines))
    return std::nullopt;

  // The heads' transposition comes after, where attention and the cache can undo it.
  std::vector<std::int64_t> perm;
  if (const Node* heads = graph.producer(x, Op::transpose);
      heads != nullptr && heads->attrs.integers("perm").back() == rank - 1) {
    perm = heads->attrs.integers("perm");
    x = heads->inputs[0];
    std::vector<std::int64_t> inverse(rank);
    for (int axis = 0; axis < rank; ++axis) inverse[perm[axis]] = axis;
    cosines = b.transpose(cosines, inverse);
    sines = b.transpose(sines, inverse);
  }
  const Dim half = b.shape(x).back().constant() / 2;
  const auto in_halves = [&](ValueId id) {
    Shape shape = b.shape(id);
    shape.back() = 2;
    shape.push_back(half);
    return b.reshape(id, shape);
  };
  const ValueId halves = in_halves(x);
  Shape starts(rank + 1, 0);
  Shape steps(rank + 1, 1);
  starts[rank - 1] = 1;
  steps[rank - 1] = -1;
  const ValueId swapped = b.add(Op::slice, {halves},
                                {{"starts", starts}, {"steps", steps}, {"shape", b.shape(halves)}});
  const ValueId signs = b.cast(b.dims({-1, 1}, {2, 1}), b.dtype(x));
  const ValueId signed_sines = b.add(Op::mul, {in_halves(sines), signs});
  const ValueId first = b.add(Op::mul, {halves, in_halves(cosines)});
  const ValueId second = b.add(Op::mul, {swapped, signed_sines});
  const ValueId y = b.reshape(b.add(Op::add, {first, second}), b.shape(x));
  return perm.empty() ? y : b.transpose(y, perm);
}

}  // namespace

void shorten_rotary(Graph& graph) {
  const auto negates = [](const Node& node) { return node.op == Op::neg; };
  if (std::ranges::any_of(graph.nodes, negates)) rewrite(graph, shorten);
}

}  // namespace plait::ir
