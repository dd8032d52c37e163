#include <algorithm>
#include <map>
#include <ranges>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

/// One position along an axis, which is all that is read of a value.
struct Selection {
  int axis = 0;
  double index = 0;
  /// Of the gather, for its error.
  std::string node;

  bool operator==(const Selection& other) const {
    return axis == other.axis && index == other.index;
  }
};
/// By value.
using Selections = std::vector<std::optional<Selection>>;

std::optional<Selection> selection_of(const Graph& graph, const Node& node) {
  const auto index = node.op == Op::gather ? scalar_value(graph, node.inputs[1]) : std::nullopt;
  if (!index || std::abs(*index) > 0x1p31) return std::nullopt;
  return Selection{static_cast<int>(node.attrs.integer("axis")), *index, node.name};
}

bool is_gemm(Op op) {
  return op == Op::matmul || op == Op::quantized_matmul || op == Op::packed_matmul;
}

/// The axis of an operand that lies along `axis` of the node's result; negative if it serves all.
int operand_axis(const Graph& graph, const Node& node, std::size_t operand, int axis) {
  const bool has_rows = info(node.op).elementwise || operand == 0 ||
                        (node.op == Op::quantized_matmul && operand == 1);
  const Shape& shape = graph.shape(node.inputs[operand]);
  const int own = axis + static_cast<int>(shape.size()) - graph.type(node.output).rank();
  return has_rows && own >= 0 && shape[own] != 1 ? own : -1;
}

/// Whether each position along the axis is computed from that position alone, and cannot fail.
bool keeps_apart(const Graph& graph, const Node& node, int axis) {
  const Shape& shape = graph.shape(node.output);
  const bool normalises = node.op == Op::layer_norm || node.op == Op::rms_norm ||
                          node.op == Op::softmax || node.op == Op::log_softmax;
  const bool multiplies = is_gemm(node.op) && axis + 1 < std::ssize(shape) &&
                          (node.op != Op::matmul || graph.type(node.inputs[1]).rank() == 2);
  if (shape[axis] == 1 || !(info(node.op).elementwise || multiplies ||
                            (normalises && axis < node.attrs.integer("axis"))))
    return false;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const int own = operand_axis(graph, node, i, axis);
    if (own < 0) continue;
    // A gather checks its index unless its result is empty, so the rows must be the same.
    const Shape& other = graph.shape(node.inputs[i]);
    if (other.size() != shape.size() || other[own] != shape[axis] ||
        !std::equal(shape.begin(), shape.end() - 1, other.begin()))
      return false;
  }
  return true;
}

/// For each node's output: the position that the node need compute.
Selections find_selections(const Graph& graph, std::vector<bool> is_whole) {
  Selections wanted(graph.values.size());
  for (const Port& port : graph.outputs) is_whole[port.value] = true;
  const auto want = [&](ValueId id, const std::optional<Selection>& selection) {
    is_whole[id] = is_whole[id] || !selection || (wanted[id] && wanted[id] != selection);
    wanted[id] = selection;
  };
  Selections moved(graph.values.size());
  for (const Node& node : graph.nodes | std::views::reverse) {
    const std::optional<Selection>& own = wanted[node.output];
    if (own && !is_whole[node.output] && keeps_apart(graph, node, own->axis))
      moved[node.output] = own;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      std::optional<Selection> selection = moved[node.output];
      if (selection) selection->axis = operand_axis(graph, node, i, own->axis);
      if (selection && selection->axis < 0) selection.reset();
      want(node.inputs[i], i == 0 && node.op == Op::gather ? selection_of(graph, node) : selection);
    }
  }
  return moved;
}

/// What may be the epilogue of a matmul that stays whole stays with it, since it rounds otherwise
/// in a kernel of its own. Returns whether that holds back any more nodes.
bool keep_epilogues(const Graph& graph, const Selections& moved, std::vector<bool>& is_whole) {
  std::vector<bool> may_fuse(graph.values.size());
  bool found = false;
  for (const Node& node : graph.nodes) {
    const bool is_epilogue =
        info(node.op).elementwise &&
        std::ranges::any_of(node.inputs, [&](ValueId id) { return bool{may_fuse[id]}; });
    const bool multiplies =
        is_gemm(node.op) || node.op == Op::conv || node.op == Op::quantized_conv;
    may_fuse[node.output] = is_epilogue || (multiplies && !moved[node.output]);
    if (!is_epilogue || !moved[node.output]) continue;
    is_whole[node.output] = true;
    found = true;
  }
  return found;
}

}  // namespace

void hoist_selection(Graph& graph) {
  constexpr int kMostRounds = 4;
  const auto selects = [&](const Node& node) { return selection_of(graph, node).has_value(); };
  if (std::ranges::none_of(graph.nodes, selects)) return;
  std::vector<bool> is_whole(graph.values.size());
  Selections moved = find_selections(graph, is_whole);
  for (int round = 0; keep_epilogues(graph, moved, is_whole); ++round) {
    if (round == kMostRounds) return;
    moved = find_selections(graph, is_whole);
  }

  // The nodes stay, and die. Each gets a twin for its one position.
  std::map<ValueId, ValueId> twins;
  rewrite(graph, [&](Rewriter& b, const Node& node) -> std::optional<ValueId> {
    if (node.op == Op::gather && twins.contains(node.inputs[0]))
      return b.reshape(twins.at(node.inputs[0]), b.shape(node.output));
    const std::optional<Selection>& selection = moved[node.output];
    if (!selection) return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    b.set_name(selection->node);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const int axis = operand_axis(graph, node, i, selection->axis);
      if (axis < 0) continue;
      const auto twin = twins.find(inputs[i]);
      const ValueId index = b.dims({static_cast<std::int64_t>(selection->index)}, {1});
      inputs[i] = twin != twins.end() ? twin->second
                                      : b.add(Op::gather, {inputs[i], index}, {{"axis", axis}});
    }
    b.set_name(node.name);
    twins[node.output] = b.add(node.op, inputs, node.attrs);
    return std::nullopt;
  });
}

}  // namespace plait::ir
