#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "graph/onnx/proto/messages.h"

namespace plait::onnx {

/// How deep subgraphs and function calls may nest.
inline constexpr int kMaxNesting = 32;

/// What it takes to compute a graph's outputs.
struct NodeOrder {
  /// Each node comes after those that it depends on, and otherwise in the file's order.
  std::vector<const NodeMessage*> nodes;
  /// Every name that they or the outputs refer to.
  std::unordered_set<std::string_view> used;
  /// Those of them that the graph does not define.
  Names captured;
};

/// A node's inputs, and what its subgraphs take from outside.
Names reads_of(const NodeMessage& node, int depth);

/// Takes linear time. Throws on a cycle, and on a name that is defined twice. `depth` is how deep
/// the graph is nested.
NodeOrder schedule(const GraphMessage& graph, int depth);

}  // namespace plait::onnx
