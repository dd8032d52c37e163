#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "graph/ir/graph.h"
#include "plugins/sdk/backend/kernel.h"

namespace plait::sdk {

/// What the SDK must know about a kernel to give it operands, memory and woven groups.
struct StepSpec {
  /// For `inspect` and profiles, such as "linear+gelu".
  std::string kernel;
  /// The name of the first node that the step stands for.
  std::string node;
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  /// Other sizes that `update` needs, such as where a slice starts.
  ir::Shape scalars;
  /// How many leading axes index independent rows: each output row then depends only on that row of
  /// the non-constant inputs and on constants that are the same for all rows, gets the same bits at
  /// any position and row count, and no elements can make the kernel fail. Where the shapes allow
  /// it, the step is woven: it runs once, on shapes whose first axis counts the rows of the whole
  /// group and whose other axes that vary between requests are 1.
  int row_axes = 0;
  /// An input whose memory the first output may take over, or -1. The SDK does so where that input
  /// is of the same size and needed no more, so the kernel must work either way.
  int in_place = -1;
  /// Two for each multiply-add of a matmul or a convolution.
  ir::Dim flops;
  /// Whether an item's bits may depend on the size of its batch, which then never runs in slices.
  bool heeds_batch_size = false;
  /// Whether one launch takes all of a group's requests, which have its inputs and its outputs in
  /// turn. The promises of a row-wise step hold for each request. It has no scalars. The steps in
  /// time of all its sequences count as rows, and a group gets many more of them.
  bool is_joint = false;
};

struct LoweredStep {
  StepSpec spec;
  AnyKernel kernel;
};

/// A graph on its way to becoming steps, which run in the order in which they are added.
class Lowering {
 public:
  explicit Lowering(ir::Graph graph);

  const ir::Graph& graph() const { return graph_; }

  template <Kernel K>
  void add(StepSpec spec, K kernel, typename K::Params prototype = {}) {
    add(std::move(spec), AnyKernel(std::move(kernel), std::move(prototype)));
  }
  void add(StepSpec spec, AnyKernel kernel) {
    steps_.push_back({std::move(spec), std::move(kernel)});
  }

  /// Makes `view` another name for the memory of `source`, at no cost: a reshape.
  void alias(ir::ValueId view, ir::ValueId source);

  /// The elements of a constant, for a kernel that packs them instead of listing the value as an
  /// input. Call it once for each operand so replaced: after the last, the graph lets go of the
  /// elements, and the value is no longer `is_constant`.
  ir::Bytes take_constant(ir::ValueId id);

  /// Runs a primitive node on the reference kernels, or as an alias if it is a reshape.
  void add_reference(const ir::Node& node);

  /// Keeps the activations of this graph's woven groups smaller than the back end's limit.
  void limit_group_bytes(std::size_t bytes) { group_bytes_ = bytes; }
  std::size_t group_bytes() const { return group_bytes_; }

  /// The value that owns the memory of `id`.
  ir::ValueId root(ir::ValueId id) const { return roots_[id]; }
  const std::vector<LoweredStep>& steps() const { return steps_; }

 private:
  ir::Graph graph_;
  std::vector<int> uses_left_;
  std::vector<ir::ValueId> roots_;
  std::vector<LoweredStep> steps_;
  std::size_t group_bytes_ = std::numeric_limits<std::size_t>::max();
};

/// `StepSpec::row_axes` for an element-wise step: the leading axes along which no constant varies.
int elementwise_row_axes(const ir::Graph& graph, std::span<const ir::ValueId> inputs,
                         ir::ValueId output);

/// `StepSpec::flops` for a node.
ir::Dim flops_of(const ir::Graph& graph, const ir::Node& node);

}  // namespace plait::sdk
