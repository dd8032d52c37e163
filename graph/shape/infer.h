#pragma once

#include <string_view>
#include <vector>

#include "graph/ir/graph.h"

namespace plait::ir {

struct Inference {
  Type type;
  /// What must hold of the sizes, beyond what can be proved.
  std::vector<Requirement> requirements;
};

/// The type of a node's output, from its operands and attributes. Throws a fault that names the
/// node, as `origin` or else by its label, if no sizes could make it valid.
Inference infer(const Graph& graph, const Node& node, std::string_view origin = {});

}  // namespace plait::ir
