#pragma once

#include <memory>
#include <vector>

#include "graph/ir/graph.h"
#include "kernels/cpu/chain.h"

namespace plait::cpu {

/// The function that `nodes`, from `Fusion::take_curve`, compute.
std::shared_ptr<const Curve> curve_of(const ir::Graph& graph,
                                      const std::vector<const ir::Node*>& nodes);

}  // namespace plait::cpu
