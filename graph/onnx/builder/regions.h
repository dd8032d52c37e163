#pragma once

#include <functional>
#include <vector>

#include "base/fault.h"
#include "graph/onnx/builder/onnx_value.h"

// Control flow. The callbacks add to the body that they are given, which may be a region or the
// outer body itself, and may be called more than once.
namespace plait::onnx {

using Branch = std::function<std::vector<OnnxValue>(Body&, bool taken)>;

/// Thrown where two branches cannot be joined and the condition changes within a request, as with
/// PyTorch's `squeeze` in a loop. The graph that has them answers it with `fork`.
struct Diverges {
  Expr condition;
  /// Whether the first branch drops an axis, and the second does nothing.
  bool is_squeeze = false;
  base::Fault cause;
};

/// The results of one of two branches. Where they differ in rank, or one cannot be a region, the
/// model is compiled for each value of the condition.
std::vector<OnnxValue> choose(Body& outer, Expr condition, const Branch& branch);

/// The results of `rest`, which adds all of a graph from the node that diverges on, and gets a
/// region for each way that the node may go.
std::vector<OnnxValue> fork(Body& outer, const Diverges& node,
                            const std::function<std::vector<OnnxValue>(Body&)>& rest);

struct LoopState {
  /// bool, with one element.
  Expr go_on;
  std::vector<OnnxValue> carried;
  /// From a step: its values. From the loop: those of all steps, along a new first axis.
  std::vector<Expr> stacked;
};
using Step = std::function<LoopState(Body&, const Dim& iteration, std::vector<OnnxValue> carried)>;

/// Runs steps from `start` while they say to go on, at most `limit` times. Where the step cannot be
/// a region and `limit` alone decides, the loop is unrolled for each value of that.
LoopState repeat(Body& outer, Expr limit, const LoopState& start, const Step& step);

}  // namespace plait::onnx
