#include "graph/passes/pages.h"

#include <algorithm>
#include <ranges>

#include "graph/passes/widen.h"

namespace plait::ir {
namespace {

using Strides = std::vector<std::int64_t>;

/// Stands for the stride from row to row.
constexpr std::int64_t kRows = -1;

/// Those of a view's output, from those of its operand. A reshape may only move axes of size 1.
std::optional<Strides> strides_after(const Graph& graph, const Node& view, const Strides& before) {
  const Shape& from = graph.shape(view.inputs[0]);
  const Shape& to = graph.shape(view.output);
  Strides after(to.size());
  if (view.op == Op::cast) {
    const bool widens =
        is_half(graph.type(view.inputs[0]).dtype) && graph.type(view.output).dtype == DType::f32;
    return widens ? std::optional(before) : std::nullopt;
  }
  if (view.op == Op::transpose) {
    std::ranges::transform(view.attrs.integers("perm"), after.begin(),
                           [&](std::int64_t axis) { return before[axis]; });
  } else if (view.op == Op::broadcast) {
    for (std::size_t i = 1; i <= from.size(); ++i) {
      if (from.end()[-i] != 1 && from.end()[-i] != to.end()[-i]) return std::nullopt;
      after.end()[-i] = before.end()[-i];
    }
  } else {
    std::size_t source = 0;
    for (std::size_t axis = 0; axis < to.size(); ++axis) {
      if (to[axis] == 1) continue;
      while (source < from.size() && from[source] == 1) ++source;
      if (source == from.size() || from[source] != to[axis]) return std::nullopt;
      after[axis] = before[source++];
    }
  }
  return after;
}

struct Match {
  PagedOperand operand;
  ValueId slots = 0;
  std::vector<const Node*> nodes;
};

std::optional<Match> match(const Fusion& fusion, const Graph& graph, ValueId id) {
  const auto is_view = [](const Node* node) {
    return node != nullptr && (node->op == Op::cast || node->op == Op::transpose ||
                               node->op == Op::broadcast || node->op == Op::reshape);
  };
  std::vector<const Node*> nodes;
  const Node* concat = fusion.only_producer(id);
  for (; is_view(concat); concat = fusion.only_producer(concat->inputs[0])) nodes.push_back(concat);
  if (concat == nullptr || concat->op != Op::concat || concat->inputs.size() != 2) return {};
  const Node* gather = fusion.only_producer(concat->inputs[0]);
  const Shape& shape = graph.shape(concat->output);
  if (gather == nullptr || gather->op != Op::gather || gather->attrs.integer("axis") != 1 ||
      concat->attrs.integer("axis") != 1 || graph.type(gather->inputs[1]).rank() != 1 ||
      graph.type(gather->inputs[1]).dtype != DType::i32 || graph.is_constant(gather->inputs[0]) ||
      shape.size() != 4 || shape[0] != 1 || !shape[2].is_constant() || !shape[3].is_constant()) {
    return {};
  }
  const std::int64_t size = shape[3].constant();
  std::optional strides = Strides{0, kRows, shape[2] == 1 ? 0 : size, size == 1 ? 0 : 1};
  for (const Node* view : nodes | std::views::reverse) {
    strides = strides_after(graph, *view, *strides);
    if (!strides) return {};
  }
  if (size < 2 || strides->end()[-2] != kRows || strides->back() != 1) return {};
  strides->resize(strides->size() - 2);
  nodes.insert(nodes.end(), {concat, gather});
  return Match{{gather->inputs[0], concat->inputs[1], shape[2].constant() * size, *strides},
               gather->inputs[1],
               nodes};
}

}  // namespace

std::optional<Pages> take_pages(Fusion& fusion, const Graph& graph, const Node& attention) {
  const std::optional<Match> keys = match(fusion, graph, attention.inputs[1]);
  const std::optional<Match> values = match(fusion, graph, attention.inputs[2]);
  if (!keys || !values || keys->slots != values->slots) return {};
  const Type& pool = graph.type(keys->operand.pool);
  const Type& other = graph.type(values->operand.pool);
  if (pool.dtype != other.dtype || pool.shape[1] != other.shape[1] ||
      graph.shape(keys->operand.added)[1] != graph.shape(values->operand.added)[1]) {
    return {};
  }
  for (const Match& taken : {*keys, *values}) {
    for (const Node* node : taken.nodes) fusion.take(*node);
  }
  return Pages{keys->slots, pool.dtype, {keys->operand, values->operand}};
}

std::vector<bool> find_paged_pasts(const Graph& graph) {
  std::vector<bool> is_input(graph.values.size());
  for (const Port& port : graph.inputs) is_input[port.value] = true;
  std::vector<bool> is_past(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.op != Op::gather || !is_input[node.inputs[0]]) continue;
    const Type& indices = graph.type(node.inputs[1]);
    is_past[node.output] = node.attrs.integer("axis") == 1 && graph.type(node.output).rank() == 4 &&
                           indices.rank() == 1 && indices.dtype == DType::i32;
  }
  return is_past;
}

}  // namespace plait::ir
