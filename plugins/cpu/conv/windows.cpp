#include "plugins/cpu/conv/windows.h"

namespace plait::cpu {
namespace {

/// A line is an image of height 1.
WindowAxis& axis_of(Windows& windows, std::size_t index, std::size_t count) {
  return index + 1 == count ? windows.width : windows.height;
}

}  // namespace

WindowParams WindowParams::prototype(const ir::Node& node, std::span<const std::int64_t> taps) {
  WindowParams params{.channels_last = node.attrs.flag("channels_last")};
  for (std::size_t i = 0; i < taps.size(); ++i) {
    axis_of(params.windows, i, taps.size()) = {.taps = taps[i],
                                               .stride = node.attrs.integers("strides")[i],
                                               .dilation = node.attrs.integers("dilations")[i]};
  }
  return params;
}

ir::Shape WindowParams::scalars(const ir::Node& node) {
  ir::Shape pads = node.attrs.dims("pads_before");
  const ir::Shape& after = node.attrs.dims("pads_after");
  pads.insert(pads.end(), after.begin(), after.end());
  return pads;
}

void WindowParams::update(const sdk::Shapes& shapes) {
  const sdk::Extents input = shapes.inputs[0];
  const std::size_t count = input.size() - 2;
  const std::size_t first = channels_last ? 1 : 2;
  images = channels_last ? input[0] : input[0] * input[1];
  windows.channels = channels_last ? input.back() : 1;
  for (std::size_t i = 0; i < count; ++i) {
    WindowAxis& axis = axis_of(windows, i, count);
    axis.input = input[first + i];
    axis.output = shapes.outputs[0][first + i];
    axis.pad_before = shapes.scalars[i];
    axis.pad_after = shapes.scalars[count + i];
  }
}

}  // namespace plait::cpu
