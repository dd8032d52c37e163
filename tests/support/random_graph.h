#pragma once

#include <gtest/gtest.h>

#include <random>

#include "graph/ir/graph.h"
#include "plait/tensor.h"

namespace plait::test {

/// A valid f32 graph with the inputs x and z, both [n, s, 8]. It mixes single operators with the
/// patterns that passes look for, shares operands, and keeps every value of moderate size.
ir::Graph random_graph(std::mt19937& random);
Tensors random_inputs(std::mt19937& random);

/// Whether the outputs of such a graph differ by no more than rounding.
testing::AssertionResult agree(const Tensors& found, const Tensors& expected);

}  // namespace plait::test
