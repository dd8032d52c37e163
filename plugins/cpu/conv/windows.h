#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/ir/graph.h"
#include "kernels/cpu/conv/window.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/sdk/backend/kernel.h"

namespace plait::cpu {

/// The parameters of a kernel that slides windows of one or two axes over images.
struct WindowParams {
  /// What the node fixes: all but the sizes and the padding.
  static WindowParams prototype(const ir::Node& node, std::span<const std::int64_t> taps);

  /// The `StepSpec::scalars` that `update` expects. Padding may depend on an image's size.
  static ir::Shape scalars(const ir::Node& node);

  /// Images whose channels come first count as that many images of one channel.
  void update(const sdk::Shapes& shapes);

  std::int64_t pixels() const { return images * windows.height.output * windows.width.output; }

  bool channels_last = true;
  std::int64_t images = 0;
  Windows windows;
};

inline bool all_are(const ir::Node& node, std::string_view attribute, std::int64_t value) {
  return std::ranges::all_of(node.attrs.dims(attribute),
                             [&](const ir::Dim& dim) { return dim == value; });
}

/// Whether each window is one pixel, and each pixel a window.
inline bool is_pointwise(const ir::Node& node, std::span<const std::int64_t> window) {
  return base::element_count(window) == 1 && all_are(node, "strides", 1) &&
         all_are(node, "pads_before", 0) && all_are(node, "pads_after", 0);
}

/// Adds the step of a convolution whose kernel is made from `arguments` and the epilogue.
template <class Kernel, class... Arguments>
void add_window_step(Compilation& compilation, const FusedGemm& fused, std::string name,
                     Arguments... arguments) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *fused.node;
  const std::vector<std::int64_t> weights = graph.extents(node.inputs[1]);
  sdk::StepSpec spec = gemm_spec(graph, node, std::move(name), 1);
  spec.scalars = WindowParams::scalars(node);
  Kernel kernel(std::move(arguments)..., FusedEpilogue(graph, fused, spec));
  compilation.lowering.add(std::move(spec), std::move(kernel),
                           WindowParams::prototype(node, std::span(weights).subspan(2)));
}

}  // namespace plait::cpu
