#pragma once

#include "graph/ir/graph.h"

namespace plait::gpu {

/// Where attention's queries, keys and values are the heads of three matmuls of one input, makes
/// them slices of one matmul. The weights are left to be folded. Returns whether there were any.
bool merge_projections(ir::Graph& graph);

}  // namespace plait::gpu
