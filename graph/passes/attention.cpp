#include "graph/passes/attention.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "graph/passes/match.h"

namespace plait::ir {
namespace {

using Found = std::optional<ValueId>;

/// Bounds the search, which forks at each sum.
constexpr int kMostSteps = 8;
/// With `selects`, a bias of this or less takes its score's place.
constexpr double kSwamping = -1e30;

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Shape with_batch(Shape batch, const Shape& matrices) {
  batch.insert(batch.end(), matrices.end() - 2, matrices.end());
  return batch;
}

/// The operand, if `id` is a reshape that keeps the last two axes, as around a 3-D matmul.
Found regrouped(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id, Op::reshape);
  if (node == nullptr) return std::nullopt;
  const Shape& from = graph.shape(node->inputs[0]);
  const Shape& to = graph.shape(id);
  if (from.size() < 2 || to.size() < 2 || !std::equal(to.end() - 2, to.end(), from.end() - 2)) {
    return std::nullopt;
  }
  return node->inputs[0];
}

ValueId swap_last_axes(Rewriter& b, ValueId x) {
  const Found inner = regrouped(b.graph(), x);
  const ValueId source = inner.value_or(x);
  std::vector<std::int64_t> perm(b.rank(source));
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm.end()[-1], perm.end()[-2]);
  const ValueId swapped = b.transpose(source, perm);
  return b.reshape(swapped, with_batch(batch_of(b.shape(x)), b.shape(swapped)));
}

/// The `w` of select(w is NaN, 0, w).
Found guarded(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id, Op::select);
  if (node == nullptr) return std::nullopt;
  const Node* negation = graph.producer(node->inputs[0], Op::bit_not);
  const Node* test = graph.producer((negation != nullptr ? negation : node)->inputs[0], Op::equal);
  const ValueId kept = node->inputs[negation != nullptr ? 2 : 1];
  const ValueId other = node->inputs[negation != nullptr ? 1 : 2];
  if (test == nullptr || test->inputs != std::vector{kept, kept} ||
      scalar_value(graph, other) != 0 || graph.type(kept) != graph.type(id)) {
    return std::nullopt;
  }
  return kept;
}

/// A node on the way from the matmul of queries and keys to the softmax.
struct Link {
  Node node;
  /// The operand that holds the scores.
  std::size_t scores = 0;
};

/// Whether the node does to that operand what it could do to a bias instead.
bool passes_scores(const Graph& graph, const Node& node, std::size_t index) {
  const auto swamps = [&](std::size_t other) {
    return scalar_value(graph, node.inputs[other]).value_or(0) <= kSwamping;
  };
  switch (node.op) {
    case Op::add: return true;
    case Op::reshape: return regrouped(graph, node.output).has_value();
    case Op::max: return swamps(1 - index);
    case Op::select: return index > 0 && swamps(3 - index);
    default: return false;
  }
}

/// Finds the matmul that the scores `id` come from, and lists the steps from it, last first.
Found trace(const Graph& graph, ValueId id, std::vector<Link>& steps) {
  if (graph.producer(unscale(graph, id).base, Op::matmul) != nullptr) return id;
  const Node* node = graph.producer(id);
  if (node == nullptr || std::ssize(steps) == kMostSteps) return std::nullopt;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    if (!passes_scores(graph, *node, i)) continue;
    steps.push_back({*node, i});
    if (const Found found = trace(graph, node->inputs[i], steps)) return found;
    steps.pop_back();
  }
  return std::nullopt;
}

/// What the steps add to scores of zero.
Found bias_of(Rewriter& b, const std::vector<Link>& steps) {
  Found bias;
  for (const auto& [node, scores] : steps | std::views::reverse) {
    if (node.op == Op::reshape) continue;
    if (node.op == Op::add && !bias) {
      bias = node.inputs[1 - scores];
      continue;
    }
    std::vector<ValueId> inputs = node.inputs;
    inputs[scores] = bias ? *bias : b.scalar(b.dtype(node.output), 0);
    bias = b.add(node.op, inputs);
  }
  return bias;
}

/// The one batch shape in which all the steps but reshapes work, and which they keep.
std::optional<Shape> common_batch(const Graph& graph, const std::vector<Link>& steps, ValueId q) {
  std::optional<Shape> batch;
  for (const auto& [node, scores] : steps) {
    if (node.op == Op::reshape) continue;
    const Shape& shape = graph.shape(node.output);
    if (shape != graph.shape(node.inputs[scores]) || (batch && *batch != batch_of(shape))) {
      return std::nullopt;
    }
    batch = batch_of(shape);
  }
  return batch ? batch : batch_of(graph.shape(regrouped(graph, q).value_or(q)));
}

/// The broadcast to [batch, heads, copies, rows, columns] that `id` is a reshape of, and that
/// shape.
std::optional<std::pair<ValueId, Shape>> repeated_heads(const Graph& graph, ValueId id) {
  const Found inner = regrouped(graph, id);
  const Node* copies = inner ? graph.producer(*inner, Op::broadcast) : nullptr;
  if (copies == nullptr) return std::nullopt;
  const Shape& shape = graph.shape(*inner);
  if (shape.size() != 5 || shape[0] != graph.shape(id)[0] ||
      shape[1] * shape[2] != graph.shape(id)[1]) {
    return std::nullopt;
  }
  return std::pair(*inner, shape);
}

}  // namespace

Found recognise_attention(Rewriter& b, const Node& product) {
  const Graph& graph = b.graph();
  ValueId weights = product.inputs[0];
  if (!b.has_one_use(weights)) return std::nullopt;
  const Found regrouped_weights = regrouped(graph, weights);
  weights = regrouped_weights.value_or(weights);
  if (!b.has_one_use(weights)) return std::nullopt;
  const Found unguarded = guarded(graph, weights);
  const Node* softmax = graph.producer(unguarded.value_or(weights), Op::softmax);
  if (softmax == nullptr || softmax->attrs.integer("axis") != b.rank(weights) - 1)
    return std::nullopt;
  std::vector<Link> steps;
  const Found unbiased = trace(graph, softmax->inputs[0], steps);
  if (!unbiased) return std::nullopt;

  const Scaled scores = unscale(graph, *unbiased);
  const Scaled q = unscale(graph, graph.producer(scores.base)->inputs[0]);
  const Scaled keys = unscale(graph, graph.producer(scores.base)->inputs[1]);
  const Shape output = b.shape(product.output);
  const bool regroups = regrouped_weights || std::ranges::any_of(steps, [](const Link& step) {
                          return step.node.op == Op::reshape;
                        });
  std::optional<Shape> batch = batch_of(output);
  if (regroups) {
    batch = common_batch(graph, steps, q.base);
    if (!batch || batch_of(b.shape(q.base)) != batch_of(b.shape(keys.base)) ||
        batch_of(b.shape(product.inputs[0])) != batch_of(b.shape(product.inputs[1]))) {
      return std::nullopt;
    }
  }

  std::vector<ValueId> inputs{q.base, swap_last_axes(b, keys.base), product.inputs[1]};
  // A mask may broadcast one row of queries or of keys.
  const Dim key_rows = b.shape(inputs[2]).end()[-2];
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape shape =
        with_batch(*batch, {i == 0 ? output.end()[-2] : key_rows, b.shape(inputs[i]).back()});
    inputs[i] = regroups ? b.reshape(inputs[i], shape) : b.broadcast(inputs[i], shape);
  }
  if (const Found bias = bias_of(b, steps)) inputs.push_back(*bias);
  Attrs attrs{{"scale", scores.scale * q.scale * keys.scale}};
  if (unguarded) attrs.set({"zero_nan", 1});
  if (std::ranges::any_of(steps, [](const Link& step) { return step.node.op == Op::select; }))
    attrs.set({"selects", 1});
  return b.reshape(b.add(Op::attention, inputs, attrs), output);
}

Found share_heads(Rewriter& b, const Node& attention) {
  if (b.rank(attention.output) != 4) return std::nullopt;
  const auto keys = repeated_heads(b.graph(), attention.inputs[1]);
  const auto values = repeated_heads(b.graph(), attention.inputs[2]);
  if (!keys || !values || batch_of(keys->second) != batch_of(values->second)) return std::nullopt;
  const Shape batch = batch_of(keys->second);
  const auto grouped = [&](ValueId id) -> Found {
    Shape shape = b.shape(id);
    if (shape.size() < 3) return id;
    const auto heads = shape.end() - 3;
    if (*heads != 1 && *heads != batch[1] * batch[2]) return std::nullopt;
    const bool spans_heads = *heads != 1;
    *heads = spans_heads ? batch[2] : 1;
    shape.insert(heads, spans_heads ? batch[1] : 1);
    return b.reshape(id, shape);
  };
  if (batch_of(b.shape(attention.inputs[0])) != batch_of(b.shape(attention.inputs[1]))) {
    return std::nullopt;
  }
  std::vector<ValueId> inputs{*grouped(attention.inputs[0]), keys->first, values->first};
  if (attention.inputs.size() == 4) {
    const Found bias = grouped(attention.inputs[3]);
    if (!bias) return std::nullopt;
    inputs.push_back(*bias);
  }
  return b.reshape(b.add(Op::attention, inputs, attention.attrs), b.shape(attention.output));
}

}  // namespace plait::ir
