#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// An attribute of `length` integers, each at least `least`, which is also their default.
Shape list_attribute(Operation& op, std::string_view name, std::size_t length, std::int64_t least);

/// How a window moves over the spatial axes.
struct Sliding {
  Sliding(Operation& op, Shape spatial, Shape sizes);

  bool keeps_size() const { return auto_pad.starts_with("SAME"); }
  Dim reach(std::size_t axis) const { return (window[axis] - 1) * dilations[axis] + 1; }
  /// Divides the padding of an axis between its ends. What is negative goes to the far end.
  void share(std::size_t axis, const Dim& total);
  /// The padding with which an axis has `count` windows.
  Dim padding_for(std::size_t axis, const Dim& count) const;
  void apply_auto_pad();
  ir::Attrs attrs() const;

  /// How many whole windows fit along each axis.
  Shape counts() const;
  /// Where along `axis` of the unpadded input each tap of each window lies: [taps, windows].
  Expr coordinates(ir::Builder& builder, const Shape& windows, int axis) const;

  Shape input;
  Shape window;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  std::string_view auto_pad;
};

Sliding sliding_of_weights(Operation& op, Expr x, Expr weights);

}  // namespace plait::onnx
