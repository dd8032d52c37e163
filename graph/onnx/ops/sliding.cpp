#include "graph/onnx/ops/sliding.h"

namespace plait::onnx {

Shape list_attribute(Operation& op, std::string_view name, std::size_t length, std::int64_t least) {
  Integers values = op.integers(name, Integers());
  if (values.empty()) values.assign(length, least);
  if (values.size() != length) reject("'", name, "' must have ", length, " entries");
  for (const std::int64_t value : values) {
    if (value < least) reject("'", name, "' has ", value, ", but must be at least ", least);
  }
  return {values.begin(), values.end()};
}

Sliding::Sliding(Operation& op, Shape spatial, Shape sizes)
    : input(std::move(spatial)),
      window(std::move(sizes)),
      strides(list_attribute(op, "strides", input.size(), 1)),
      dilations(list_attribute(op, "dilations", input.size(), 1)),
      auto_pad(op.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
  if (window.size() != input.size()) {
    reject("its window has ", window.size(), " axes, but its input has ", input.size(),
           " after the channels");
  }
  Shape pads = list_attribute(op, "pads", 2 * input.size(), 0);
  if (auto_pad == "VALID") pads.assign(pads.size(), 0);
  before.assign(pads.begin(), pads.begin() + std::ssize(input));
  after.assign(pads.begin() + std::ssize(input), pads.end());
}

void Sliding::share(std::size_t axis, const Dim& total) {
  before[axis] = ir::floor_div(ir::max(total, 0) + (auto_pad == "SAME_UPPER" ? 0 : 1), 2);
  after[axis] = total - before[axis];
}

Dim Sliding::padding_for(std::size_t axis, const Dim& count) const {
  return ir::max((count - 1) * strides[axis] + reach(axis) - input[axis], 0);
}

void Sliding::apply_auto_pad() {
  for (std::size_t axis = 0; keeps_size() && axis < input.size(); ++axis) {
    share(axis, padding_for(axis, ir::ceil_div(input[axis], strides[axis])));
  }
}

ir::Attrs Sliding::attrs() const {
  return {{"strides", strides},
          {"dilations", dilations},
          {"pads_before", before},
          {"pads_after", after}};
}

Shape Sliding::counts() const {
  Shape result;
  for (std::size_t i = 0; i < input.size(); ++i) {
    result.push_back(ir::floor_div(before[i] + input[i] + after[i] - reach(i), strides[i]) + 1);
  }
  return result;
}

Expr Sliding::coordinates(ir::Builder& builder, const Shape& windows, int axis) const {
  const auto along = [&](const Shape& shape, const Dim& step) {
    const Expr steps = times_size(iota(builder, shape[axis], std::ssize(shape) - axis - 1), step);
    return flattened(broadcast(steps, shape));
  };
  const Expr taps = along(window, dilations[axis]) - size_value(builder, before[axis]);
  return with_trailing_axes(taps, 1) + along(windows, strides[axis]);
}

Sliding sliding_of_weights(Operation& op, Expr x, Expr weights) {
  Sliding sliding(op, x.shape_from(2), weights.shape_from(2));
  if (op.has("kernel_shape")) {
    const Shape declared = list_attribute(op, "kernel_shape", sliding.window.size(), 1);
    for (std::size_t i = 0; i < declared.size(); ++i) {
      op.require(need::shape("its kernel", i, sliding.window, declared));
    }
  }
  return sliding;
}

}  // namespace plait::onnx
