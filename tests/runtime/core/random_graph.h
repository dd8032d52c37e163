#pragma once

#include <random>

#include "graph/ir/graph.h"

namespace plait::test {

/// A valid f32 graph with the inputs x and z, both [n, s, 8]. It mixes single operators with the
/// patterns that passes look for, shares operands, and keeps every value of moderate size.
ir::Graph random_graph(std::mt19937& random);

}  // namespace plait::test
