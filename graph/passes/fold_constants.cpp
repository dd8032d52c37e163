#include "base/fault.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/shape/fold.h"

namespace plait::ir {
namespace {

/// A broadcast of a few numbers is cheaper to redo than to keep.
bool is_worth_keeping(const Graph& graph, const Node& node) {
  constexpr std::int64_t kAlwaysKept = std::int64_t{1} << 20;
  std::int64_t given = 0;
  for (const ValueId input : node.inputs) given += element_count(graph.extents(input));
  return element_count(graph.extents(node.output)) <= 2 * given + kAlwaysKept;
}

}  // namespace

void fold_constants(Graph& graph, Evaluator evaluator) {
  const std::vector<bool> left = transposed_weights(graph);
  rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<ValueId> {
    if (left[node.output]) return std::nullopt;
    if (!is_foldable(graph, node) || !is_worth_keeping(graph, node)) return std::nullopt;
    const Type type = rewriter.type(node.output);
    ValueId folded = 0;
    try {
      folded = node.op == Op::reshape ? rewriter.constant(type, graph.values[node.inputs[0]].data)
                                      : fold_constant(rewriter, node, type, evaluator);
    } catch (const Fault& fault) {
      // It may be in a branch that no request takes.
      if (fault.code() == Code::invalid_model) return std::nullopt;
      throw;
    }
    for (const ValueId input : node.inputs) rewriter.release_constant(input);
    return folded;
  });
}

}  // namespace plait::ir
