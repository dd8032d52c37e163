#pragma once

#include <span>

#include "graph/ir/graph.h"
#include "kernels/cpu/window.h"
#include "plugins/sdk/kernel.h"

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

}  // namespace plait::cpu
