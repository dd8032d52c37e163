#include "plugins/gpu/lower/projections.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "graph/passes/match.h"
#include "graph/passes/pass.h"

namespace plait::gpu {
namespace {

using ir::Op;
using ir::ValueId;

/// transpose(reshape(x · weights + bias)), whose last axis is that of the heads.
struct Projection {
  ValueId x = 0;
  ValueId weights = 0;
  std::optional<ValueId> bias;
  /// [..., heads, head size]
  ir::Shape shape;
  std::vector<std::int64_t> perm;
};

std::optional<Projection> projection_of(const ir::Rewriter& b, ValueId id) {
  const ir::Graph& graph = b.graph();
  const auto only = [&](ValueId value, Op op) {
    return b.has_one_use(value) ? graph.producer(value, op) : nullptr;
  };
  const ir::Node* transpose = only(id, Op::transpose);
  const ir::Node* reshape =
      transpose != nullptr ? only(transpose->inputs[0], Op::reshape) : nullptr;
  if (reshape == nullptr) return std::nullopt;
  Projection found{.shape = graph.shape(reshape->output),
                   .perm = transpose->attrs.integers("perm")};
  const std::int64_t rank = std::ssize(found.shape);
  // Heads that attention does not count among its leading axes would not be read in place.
  if (rank < 3 || found.perm[rank - 1] != rank - 1 || found.perm[rank - 2] == rank - 2)
    return std::nullopt;
  const ir::Dim columns = found.shape[rank - 2] * found.shape[rank - 1];
  id = reshape->inputs[0];
  if (const ir::Node* add = only(id, Op::add)) {
    const auto parts = ir::split_constant(graph, *add);
    if (!parts || graph.shape(parts->second) != ir::Shape{columns}) return std::nullopt;
    std::tie(id, found.bias) = *parts;
  }
  const ir::Node* matmul = only(id, Op::matmul);
  if (matmul == nullptr || !columns.is_constant() || graph.shape(id).back() != columns)
    return std::nullopt;
  found.x = matmul->inputs[0];
  found.weights = matmul->inputs[1];
  const ir::Node* turned = graph.producer(found.weights, Op::transpose);
  if (b.rank(found.weights) != 2 ||
      !graph.is_constant(turned != nullptr ? turned->inputs[0] : found.weights))
    return std::nullopt;
  return found;
}

/// [..., the heads of all, head size]
ValueId project_all(ir::Rewriter& b, const std::vector<Projection>& all) {
  std::vector<ValueId> weights;
  std::vector<ValueId> biases;
  ir::Dim heads = 0;
  for (const Projection& one : all) {
    weights.push_back(one.weights);
    biases.push_back(
        one.bias ? *one.bias : b.broadcast(b.scalar(b.dtype(one.x), 0), {b.shape(one.weights)[1]}));
    heads = heads + one.shape.end()[-2];
  }
  ValueId y = b.add(Op::matmul, {all[0].x, b.add(Op::concat, weights, {{"axis", 1}})});
  if (std::ranges::any_of(all, [](const Projection& one) { return one.bias.has_value(); }))
    y = b.add(Op::add, {y, b.add(Op::concat, biases, {{"axis", 0}})});
  ir::Shape shape = all[0].shape;
  shape.end()[-2] = heads;
  return b.reshape(y, shape);
}

std::optional<ValueId> merge(ir::Rewriter& b, const ir::Node& node) {
  if (node.op != Op::attention) return std::nullopt;
  std::vector<Projection> all;
  for (const ValueId id : std::span(node.inputs).first(3)) {
    const std::optional<Projection> one = projection_of(b, id);
    if (!one || (!all.empty() && (one->x != all[0].x || one->shape != all[0].shape)))
      return std::nullopt;
    all.push_back(*one);
  }
  const ValueId merged = project_all(b, all);
  std::vector<ValueId> inputs = node.inputs;
  const ir::Shape& sizes = all[0].shape;
  ir::Shape starts(sizes.size(), 0);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const ValueId heads =
        b.add(Op::slice, {merged},
              {{"starts", starts}, {"shape", sizes}, {"steps", ir::Shape(sizes.size(), 1)}});
    inputs[i] = b.transpose(heads, all[i].perm);
    starts.end()[-2] = starts.end()[-2] + sizes.end()[-2];
  }
  return b.add(Op::attention, inputs, node.attrs);
}

}  // namespace

bool merge_projections(ir::Graph& graph) {
  bool has_merged = false;
  if (std::ranges::count(graph.nodes, Op::attention, &ir::Node::op) == 0) return false;
  ir::rewrite(graph, [&](ir::Rewriter& b, const ir::Node& node) {
    const std::optional<ValueId> merged = merge(b, node);
    has_merged = has_merged || merged;
    return merged;
  });
  return has_merged;
}

}  // namespace plait::gpu
