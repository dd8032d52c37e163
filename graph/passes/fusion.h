#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "graph/ir/graph.h"

namespace plait::ir {

using NodeFilter = std::function<bool(const Node&)>;

/// The nodes after a matmul, as chain(activation(matmul + bias + residual)). Any part may be
/// missing.
struct Epilogue {
  /// A constant that varies along the last axis only, and spans it.
  std::optional<ValueId> bias;
  /// A value of the matmul's own type that is no constant.
  std::optional<ValueId> residual;
  const Node* activation = nullptr;
  /// From `Fusion::take_activation`.
  std::vector<const Node*> fused_activation;
  /// The result of the last node.
  ValueId output = 0;
};

/// A kernel's operand, which lies in memory as `stored`: its axis i is axis `axes[i]` of that.
struct Permuted {
  ValueId stored = 0;
  std::vector<std::int64_t> axes;
};

/// The operand `id`, stored as itself.
Permuted unpermuted(const Graph& graph, ValueId id);

/// Finds the nodes that can share a kernel, for any back end. It hands out each node once, and
/// absorbs only values that nothing outside the kernel reads. The graph is left as it is, and must
/// outlive this.
class Fusion {
 public:
  explicit Fusion(const Graph& graph);

  /// Whether the node is already part of a kernel.
  bool is_taken(const Node& node) const { return taken_[node.output]; }
  void take(const Node& node) { taken_[node.output] = true; }

  /// Takes what follows a matmul or a convolution. A convolution has its own bias.
  Epilogue take_epilogue(const Node& product, const NodeFilter& is_activation);

  /// Extends an epilogue by the `fusable` nodes that compute one function of each of its elements,
  /// from that element and numbers of its type. They and their inputs are `max_values` at most.
  void take_activation(Epilogue& epilogue, const NodeFilter& fusable, std::size_t max_values);

  /// Takes the broadcast that makes an operand, if it adds no axis and leaves the last `kept` as
  /// they are. Returns the value that the kernel then reads.
  ValueId take_input_broadcast(ValueId operand, int kept);

  /// Takes the transposition that makes an operand, if there is one.
  Permuted take_input_transpose(ValueId operand);

  /// Takes the transposition of a result, if there is one and it leaves the last axis in place.
  Permuted take_output_transpose(ValueId result);

  /// Takes the slice of a result that keeps only the start of each row along the last axis, if
  /// there is one. Returns the value that the kernel then writes.
  ValueId take_row_starts(ValueId result);

  const std::vector<const Node*>& readers(ValueId id) const { return readers_[id]; }

  /// The node that computes a value, if that is free and the value has one use.
  const Node* only_producer(ValueId id) const;

  /// Takes `last` and the `fusable` nodes of the same shape that lead only to it, and returns them
  /// in order. Their number and that of their inputs add up to `max_values` at most.
  /// With `shares`, it also takes those whose other uses all come after `last`.
  std::vector<const Node*> take_chain(const Node& last, const NodeFilter& fusable,
                                      std::size_t max_values, bool shares = false);

  /// Whether anything but those nodes uses a value.
  bool is_used_outside(ValueId id, const std::vector<const Node*>& nodes) const;

  /// The one node that reads a value, if that is free and the value has no other use.
  const Node* only_reader(ValueId id) const;

 private:
  const Graph& graph_;
  std::vector<int> uses_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<bool> taken_;
};

/// The values that `nodes` read and do not compute, each once.
std::vector<ValueId> inputs_of(const std::vector<const Node*>& nodes);

}  // namespace plait::ir
