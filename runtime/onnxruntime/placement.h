#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/onnxruntime/model_writer.h"

namespace plait::onnxruntime {

/// Which nodes of a graph Plait takes. It starts with all that no other provider has.
class Placement {
 public:
  explicit Placement(Ort::ConstGraph graph);

  /// The fewest cuts, in running order. It first leaves out the nodes that would have to exchange
  /// anything but plain tensors with ONNX Runtime.
  std::vector<Cut> cuts();

  /// Leaves out each node that cannot be imported even alone, and returns why the first could not.
  /// That is empty if only custom operators are left out.
  std::string leave_refused();

 private:
  static constexpr int kLeft = -1;

  struct Node {
    Ort::ConstNode node;
    std::vector<Ort::ConstValueInfo> reads;
    /// The number of its cut, or `kLeft`.
    int cut = 0;
  };

  /// For a value that no node computes, null.
  Node* producer(Ort::ConstValueInfo value);
  void number_cuts();
  /// Calls `visit(value, from, to)` where a value passes between cuts or ONNX Runtime, which is
  /// null.
  template <class Visit>
  void for_each_crossing(const Visit& visit);

  Ort::ConstGraph graph_;
  std::vector<Node> nodes_;
  std::unordered_map<std::string, std::size_t> producers_;
};

/// The cause for which a node cannot be imported, with its subgraphs. Empty if it can. The uses of
/// its outputs are not known where it is the parent of `graph`.
std::string refusal_of(Ort::ConstGraph graph, Ort::ConstNode node, bool knows_uses);

}  // namespace plait::onnxruntime
