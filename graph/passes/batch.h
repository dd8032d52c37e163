#pragma once

#include <optional>
#include <vector>

#include "graph/ir/graph.h"

namespace plait::ir {

/// The proof that a graph treats the items of a batch apart: running it on any range of the items
/// gives that range of each output.
struct Batch {
  /// The symbol that counts the items. Each output has an equal part for each of them, in order.
  int symbol = 0;
  /// By input: whether it has such parts too. The others serve all items.
  std::vector<bool> is_batched;
};

/// Tries the symbols that are the first axis of an input. It reads no constant's elements.
std::optional<Batch> find_batch(const Graph& graph);

}  // namespace plait::ir
