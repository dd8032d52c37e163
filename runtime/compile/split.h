#pragma once

#include <vector>

#include "graph/ir/graph.h"

namespace plait::core {

/// Nodes that one device runs in one submit, or one of the host's nodes with its results.
struct Subgraph {
  int device = 0;
  /// With `kHost`, which has no `graph`.
  ir::NodeId host_node = ir::kNoNode;
  /// It has all of the model's symbols. Its outputs are distinct, and each is a node's.
  ir::Graph graph;
  /// Its inputs and outputs, as values of the whole graph.
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
};

/// Cuts a graph into few subgraphs, in running order, given each node's device.
std::vector<Subgraph> split(const ir::Graph& graph, const std::vector<int>& device_of);

}  // namespace plait::core
