#pragma once

#include <functional>

#include "graph/ir/graph.h"

namespace plait::ir {

/// "channels-last": gives that layout to the convolutions and pools that `wanted` picks, and keeps
/// it through the element-wise nodes, reductions and data movement after them. So a network is
/// transposed where it begins and ends, and not at every layer. Returns whether it picked any. It
/// leaves the graph to be simplified.
bool use_channels_last(Graph& graph, const std::function<bool(const Graph&, const Node&)>& wanted);

}  // namespace plait::ir
