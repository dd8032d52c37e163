#pragma once

#include <cstdint>
#include <vector>

#include "graph/ir/builder.h"

// Lets a lowering or an expansion be written as the formula that it is. Each function adds to the
// graph.
namespace plait::ir::expr {

using Integers = std::vector<std::int64_t>;

/// A value of the graph that is being built.
class Expr {
 public:
  Expr(ir::Builder& builder, ir::ValueId id) : builder_(&builder), id_(id) {}

  ir::Builder& builder() const { return *builder_; }
  ir::ValueId id() const { return id_; }
  DType dtype() const;
  int rank() const;
  Shape shape() const;
  /// The sizes of the axes from `first` up to `end`.
  Shape shape(std::int64_t first, std::int64_t end) const;
  Shape shape_from(std::int64_t first) const { return shape(first, rank()); }
  /// The size of an axis, counted from the end if negative. Throws if there is no such axis.
  Dim size(std::int64_t axis) const;

  /// A constant of rank 0 with this value's element type.
  Expr scalar(double value) const;

 private:
  ir::Builder* builder_;
  ir::ValueId id_;
};

/// `axis` counted from the front, among `rank` axes. Throws if it is out of range.
int checked_axis(std::int64_t axis, std::int64_t rank);
/// The same for a list, in which none may repeat.
Integers checked_axes(Integers axes, std::int64_t rank);
/// `first`, `first + 1`, ... up to `end`.
Integers axis_range(std::int64_t first, std::int64_t end);
Shape joined(Shape front, const Shape& back);

Expr constant(ir::Builder& builder, ir::Value value);
/// A size, as a tensor of rank 0.
Expr size_value(ir::Builder& builder, const Dim& size, DType dtype = DType::i64);
/// 0, 1, 2, ... as i64, followed by `trailing` axes of size 1.
Expr iota(ir::Builder& builder, const Dim& length, std::int64_t trailing = 0);

Expr make(Op op, const std::vector<Expr>& inputs, const ir::Attrs& attrs = {});

Expr operator-(Expr x);
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);
/// Adding 0 or multiplying by 1 adds no node.
Expr operator+(Expr a, double b);
Expr operator-(Expr a, double b);
Expr operator*(Expr a, double b);
Expr operator/(Expr a, double b);
Expr operator-(double a, Expr b);
Expr operator/(double a, Expr b);
Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);
Expr operator~(Expr x);

Expr abs(Expr x);
Expr sqrt(Expr x);
Expr exp(Expr x);
Expr log(Expr x);
Expr tanh(Expr x);
Expr floor(Expr x);
Expr pow(Expr x, double exponent);
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
Expr equal(Expr a, Expr b);
Expr less(Expr a, Expr b);
Expr less_equal(Expr a, Expr b);
Expr is_nan(Expr x);
Expr select(Expr condition, Expr if_true, Expr if_false);
Expr cast(Expr x, DType dtype);
/// f16 and bf16 as f32, so that a formula of several steps neither overflows nor rounds at each.
Expr widened(Expr x);

/// Keeps the axes, with size 1. They may be in any order; with none, the result is `x`.
Expr reduce(Op op, Expr x, Integers axes);

Expr reshape(Expr x, const Shape& shape);
/// Appends `count` axes of size 1.
Expr with_trailing_axes(Expr x, std::int64_t count);
Expr without_axes(Expr x, const Integers& axes);
Expr transpose(Expr x, const Integers& perm);
Expr swap_last_axes(Expr x);
Expr broadcast(Expr x, const Shape& shape);
Expr slice(Expr x, const Shape& starts, const Integers& steps, const Shape& shape);
Expr slice_axis(Expr x, int axis, const Dim& start, const Dim& length, std::int64_t step = 1);
Expr reversed(Expr x, int axis);
Expr concat(const std::vector<Expr>& parts, int axis);
/// A negative amount crops.
Expr pad(Expr x, const Shape& before, const Shape& after, std::string_view mode, Expr value);
Expr gather(Expr x, Expr indices, int axis);

Expr flattened(Expr x);
/// `x` with axis `from` in the place `to`, and the others in their order.
Expr move_axis(Expr x, int from, int to);
Expr times_size(Expr x, const Dim& size);
/// Indices into an axis of `size` elements, as i64 counted from the front. Looking them up checks
/// each against its own axis; in a combined index, a bad one could name another element.
Expr checked_indices(Expr indices, const Dim& size);
/// The position in the flattened `x` that each element of `indices` names: its own, but for `axis`.
Expr element_positions(Expr x, Expr indices, int axis);

/// It keeps its accuracy near 0.
Expr log1p(Expr x);

}  // namespace plait::ir::expr
