#pragma once

#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "graph/ir/graph.h"

namespace plait::ir {

/// The number in a constant of one element.
inline std::optional<double> scalar_value(const Graph& graph, ValueId id) {
  if (!graph.is_constant(id) || product(graph.shape(id)) != 1) return std::nullopt;
  return load_real(graph.type(id).dtype, graph.values[id].data.get(), 0);
}

/// The operands of a commutative node as (the other, the constant), if one is a constant.
inline std::optional<std::pair<ValueId, ValueId>> split_constant(const Graph& graph,
                                                                 const Node& node) {
  const ValueId a = node.inputs[0];
  const ValueId b = node.inputs[1];
  if (graph.is_constant(b)) return std::pair(a, b);
  if (graph.is_constant(a)) return std::pair(b, a);
  return std::nullopt;
}

/// Whether a factor is near enough to 1 to be applied earlier or later than the model does. Others
/// would move the point at which a result overflows or vanishes.
inline bool is_moderate(double factor) {
  return std::abs(factor) >= 0x1p-24 && std::abs(factor) <= 0x1p24;
}

/// Whether a constant may be merged into the factors before it: its elements are 0, or no larger
/// than moderate, and not so small that a product vanishes. In 16 bits the merged factors would be
/// rounded, and may overflow.
bool merges_safely(const Graph& graph, ValueId factors);

struct Scaled {
  ValueId base;
  double scale = 1;
};

/// Takes multiplications and divisions by one moderate number off a value.
Scaled unscale(const Graph& graph, ValueId id);

/// For each value, whether it is the transposition of a constant f32 matrix that serves only as the
/// right operand of products. A back end does that for free as it packs the matrix.
std::vector<bool> transposed_weights(const Graph& graph);

}  // namespace plait::ir
