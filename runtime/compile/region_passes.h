#pragma once

#include "graph/ir/graph.h"

// What the core does to a branch or a loop before it compiles the regions.
namespace plait::core {

/// An operand that has become a constant is one inside the regions too, where it can be packed.
void move_constants_into_regions(const ir::Graph& graph, ir::Node& node);

/// Where a loop's step only adds rows to a carried value, its region is left to give just those,
/// for the host to append. Returns for each carried value whether that is so.
std::vector<bool> leave_appends_to_host(ir::Node& loop);

}  // namespace plait::core
