// Attention over a paged KV cache, for any back end.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/passes/fusion.h"

namespace plait::ir {

/// Keys or values that are concat(gather(pool, slots), added), along axis 1 of [1, rows, ...].
struct PagedOperand {
  ValueId pool = 0;
  ValueId added = 0;
  /// In elements: the size of a row of both, and where in it each head starts, by the strides of
  /// attention's leading axes. A head's elements are adjacent.
  std::int64_t row = 0;
  std::vector<std::int64_t> strides;
};

struct Pages {
  /// i32 [past]. As in any gather, an index may be negative or out of range.
  ValueId slots = 0;
  /// Of the pools and what is added: attention's own, or a 16-bit one that it widens.
  DType dtype = DType::f32;
  /// The keys and the values. Their pools have the same number of rows.
  std::array<PagedOperand, 2> operands;
};

/// Takes the nodes that make attention's keys and values, if both are of that form but for views.
std::optional<Pages> take_pages(Fusion& fusion, const Graph& graph, const Node& attention);

/// By value: whether it is such a gather, from a pool that is an input of the graph.
std::vector<bool> find_paged_pasts(const Graph& graph);

}  // namespace plait::ir
