#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/ir/builder.h"

namespace plait::ir {

/// Whether the user has left the optimisation of that name switched on.
using PassEnabled = std::function<bool(const std::string& name)>;

/// A builder for the graph that `rewrite` is rebuilding. It holds the nodes visited so far.
class Rewriter : public Builder {
 public:
  /// Whether the operand was used exactly once, outputs included, when the rewrite began. A
  /// replacement takes over the uses of what it replaces.
  bool has_one_use(ValueId id) const { return id < std::ssize(uses_) && uses_[id] == 1; }

  /// Counts one use of a constant as gone, and frees its elements with the last. A rule that
  /// replaces large weights calls it, so that old and new need not all be in memory at once.
  void release_constant(ValueId id);

 private:
  using Rule = std::function<std::optional<ValueId>(Rewriter&, const Node&)>;
  friend void rewrite(Graph& graph, const Rule& rule, Evaluator evaluator);

  Rewriter(Graph& graph, Evaluator evaluator, std::vector<int> uses)
      : Builder(graph, evaluator), uses_(std::move(uses)) {}

  std::vector<int> uses_;
};

/// Visits each node in order, its operands already rewritten. The rule returns a value of the same
/// type to use instead of the node's output, or nothing to keep the node. Added nodes take the
/// visited node's name, and are not visited. Dead code is then removed, which renumbers the values.
void rewrite(Graph& graph,
             const std::function<std::optional<ValueId>(Rewriter&, const Node&)>& rule,
             Evaluator evaluator = nullptr);

/// Removes the nodes and constants that no output depends on, and renumbers the values. Inputs,
/// requirements and the nodes that set symbols stay.
void remove_dead_code(Graph& graph);

}  // namespace plait::ir
