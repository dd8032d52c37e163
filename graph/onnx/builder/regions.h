#pragma once

#include <functional>
#include <vector>

#include "graph/onnx/builder/onnx_value.h"

// Control flow. The callbacks add to the body that they are given, which may be a region or the
// outer body itself, and may be called more than once.
namespace plait::onnx {

using Branch = std::function<std::vector<OnnxValue>(Body&, bool taken)>;

/// The results of one of two branches. Where they differ in rank, or one cannot be a region, the
/// model is compiled for each value of the condition.
std::vector<OnnxValue> choose(Body& outer, Expr condition, const Branch& branch);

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
