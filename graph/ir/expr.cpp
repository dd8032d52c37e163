#include "graph/ir/expr.h"

#include <algorithm>
#include <numeric>

#include "base/fault.h"
#include "graph/shape/tighten.h"

namespace plait::ir::expr {
namespace {

/// The sizes of `x` itself stay as they are, so that the result still has those.
Shape tightened(Expr x, Shape dims) {
  const Shape own = x.shape();
  for (Dim& dim : dims) {
    if (std::ranges::find(own, dim) == own.end()) dim = ir::tighten(x.builder(), dim);
  }
  return dims;
}

}  // namespace

DType Expr::dtype() const { return builder_->dtype(id_); }
int Expr::rank() const { return builder_->rank(id_); }
Shape Expr::shape() const { return builder_->shape(id_); }

Shape Expr::shape(std::int64_t first, std::int64_t end) const {
  if (first < 0 || first > end || end > rank()) {
    base::fail(Code::invalid_model, "an operand has too few axes: ", rank());
  }
  const Shape& whole = builder_->graph().shape(id_);
  return {whole.begin() + first, whole.begin() + end};
}

Dim Expr::size(std::int64_t axis) const {
  return builder_->graph().shape(id_)[checked_axis(axis, rank())];
}

Expr Expr::scalar(double value) const { return {*builder_, builder_->scalar(dtype(), value)}; }

int checked_axis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) {
    base::fail(Code::invalid_model, "axis ", axis, " is out of range for ", rank, " axes");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Integers checked_axes(Integers axes, std::int64_t rank) {
  std::vector<bool> seen(rank);
  for (std::int64_t& axis : axes) {
    axis = checked_axis(axis, rank);
    if (seen[axis]) base::fail(Code::invalid_model, "axis ", axis, " is listed twice");
    seen[axis] = true;
  }
  return axes;
}

Integers axis_range(std::int64_t first, std::int64_t end) {
  Integers axes(std::max<std::int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Expr constant(ir::Builder& builder, ir::Value value) {
  return {builder, builder.constant(std::move(value.type), std::move(value.data))};
}

Expr size_value(ir::Builder& builder, const Dim& size, DType dtype) {
  return cast({builder, builder.dims({size}, {})}, dtype);
}

Expr iota(ir::Builder& builder, const Dim& length, std::int64_t trailing) {
  const ir::ValueId id = builder.add(Op::iota, {}, {{"length", ir::tighten(builder, length)}});
  return with_trailing_axes({builder, id}, trailing);
}

Expr make(Op op, const std::vector<Expr>& inputs, const ir::Attrs& attrs) {
  std::vector<ir::ValueId> ids;
  for (const Expr input : inputs) ids.push_back(input.id());
  ir::Builder& builder = inputs.at(0).builder();
  return {builder, builder.add(op, std::move(ids), attrs)};
}

Expr operator-(Expr x) { return make(Op::neg, {x}); }
Expr operator+(Expr a, Expr b) { return make(Op::add, {a, b}); }
Expr operator-(Expr a, Expr b) { return make(Op::sub, {a, b}); }
Expr operator*(Expr a, Expr b) { return make(Op::mul, {a, b}); }
Expr operator/(Expr a, Expr b) { return make(Op::div, {a, b}); }
Expr operator+(Expr a, double b) { return b == 0 ? a : a + a.scalar(b); }
Expr operator-(Expr a, double b) { return b == 0 ? a : a - a.scalar(b); }
Expr operator*(Expr a, double b) { return b == 1 ? a : a * a.scalar(b); }
Expr operator/(Expr a, double b) { return b == 1 ? a : a / a.scalar(b); }
Expr operator-(double a, Expr b) { return b.scalar(a) - b; }
Expr operator/(double a, Expr b) { return b.scalar(a) / b; }
Expr operator&(Expr a, Expr b) { return make(Op::bit_and, {a, b}); }
Expr operator|(Expr a, Expr b) { return make(Op::bit_or, {a, b}); }
Expr operator~(Expr x) { return make(Op::bit_not, {x}); }

Expr abs(Expr x) { return make(Op::abs, {x}); }
Expr sqrt(Expr x) { return make(Op::sqrt, {x}); }
Expr exp(Expr x) { return make(Op::exp, {x}); }
Expr log(Expr x) { return make(Op::log, {x}); }
Expr tanh(Expr x) { return make(Op::tanh, {x}); }
Expr floor(Expr x) { return make(Op::floor, {x}); }

Expr pow(Expr x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  return exponent == 0.5 ? sqrt(x) : make(Op::pow, {x, x.scalar(exponent)});
}

Expr min(Expr a, Expr b) { return make(Op::min, {a, b}); }
Expr max(Expr a, Expr b) { return make(Op::max, {a, b}); }
Expr equal(Expr a, Expr b) { return make(Op::equal, {a, b}); }
Expr less(Expr a, Expr b) { return make(Op::less, {a, b}); }
Expr less_equal(Expr a, Expr b) { return make(Op::less_equal, {a, b}); }
Expr is_nan(Expr x) { return ~equal(x, x); }

Expr select(Expr condition, Expr if_true, Expr if_false) {
  return make(Op::select, {condition, if_true, if_false});
}

Expr cast(Expr x, DType dtype) { return {x.builder(), x.builder().cast(x.id(), dtype)}; }

Expr widened(Expr x) {
  return x.dtype() == DType::f16 || x.dtype() == DType::bf16 ? cast(x, DType::f32) : x;
}

Expr reduce(Op op, Expr x, Integers axes) {
  std::ranges::sort(axes);
  return axes.empty() ? x : make(op, {x}, {{"axes", axes}});
}

Expr reshape(Expr x, const Shape& shape) {
  return {x.builder(), x.builder().reshape(x.id(), tightened(x, shape))};
}

Expr with_trailing_axes(Expr x, std::int64_t count) {
  return count <= 0 ? x : reshape(x, joined(x.shape(), Shape(count, 1)));
}

Expr without_axes(Expr x, const Integers& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) shape.push_back(x.size(axis));
  }
  return reshape(x, shape);
}

Expr transpose(Expr x, const Integers& perm) {
  return {x.builder(), x.builder().transpose(x.id(), perm)};
}

Expr swap_last_axes(Expr x) {
  Integers perm = axis_range(0, x.rank());
  const int second_last = checked_axis(-2, x.rank());
  std::swap(perm[second_last], perm.back());
  return transpose(x, perm);
}

Expr broadcast(Expr x, const Shape& shape) {
  return {x.builder(), x.builder().broadcast(x.id(), tightened(x, shape))};
}

Expr slice(Expr x, const Shape& starts, const Integers& steps, const Shape& shape) {
  const Shape whole = x.shape();
  const Shape first = tightened(x, starts);
  const Shape sizes = tightened(x, shape);
  if (sizes == whole && first == Shape(x.rank(), 0) && steps == Integers(x.rank(), 1)) return x;
  return make(Op::slice, {x}, {{"starts", first}, {"steps", steps}, {"shape", sizes}});
}

Expr slice_axis(Expr x, int axis, const Dim& start, const Dim& length, std::int64_t step) {
  axis = checked_axis(axis, x.rank());
  Shape starts(x.rank(), 0);
  Integers steps(x.rank(), 1);
  Shape shape = x.shape();
  starts[axis] = start;
  steps[axis] = step;
  shape[axis] = length;
  return slice(x, starts, steps, shape);
}

Expr reversed(Expr x, int axis) {
  const Dim size = x.size(axis);
  return size == 1 ? x : slice_axis(x, axis, size - 1, size, -1);
}

Expr concat(const std::vector<Expr>& parts, int axis) {
  return parts.size() == 1 ? parts[0] : make(Op::concat, parts, {{"axis", axis}});
}

Expr pad(Expr x, const Shape& before, const Shape& after, std::string_view mode, Expr value) {
  const Shape none(x.rank(), 0);
  const auto grow = [&](Expr y) {
    Shape front = none;
    Shape back = none;
    for (int axis = 0; axis < x.rank(); ++axis) {
      front[axis] = ir::tighten(x.builder(), ir::max(before[axis], 0));
      back[axis] = ir::tighten(x.builder(), ir::max(after[axis], 0));
    }
    if (front == none && back == none) return y;
    return make(Op::pad, {y, value}, {{"before", front}, {"after", back}, {"mode", mode}});
  };
  const auto crop = [&](Expr y) {
    Shape starts = none;
    Shape shape = y.shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      starts[axis] = ir::max(before[axis] * -1, 0);
      shape[axis] = mode == "constant" ? x.size(axis) + before[axis] + after[axis]
                                       : shape[axis] - starts[axis] - ir::max(after[axis] * -1, 0);
    }
    return slice(y, starts, Integers(x.rank(), 1), shape);
  };
  // A constant may be cropped away again; the other modes copy only what the crop leaves.
  return mode == "constant" ? crop(grow(x)) : grow(crop(x));
}

Expr gather(Expr x, Expr indices, int axis) {
  return make(Op::gather, {x, indices}, {{"axis", axis}});
}

Expr flattened(Expr x) { return reshape(x, {product(x.shape())}); }

Expr move_axis(Expr x, int from, int to) {
  Integers perm = axis_range(0, x.rank());
  perm.erase(perm.begin() + checked_axis(from, x.rank()));
  perm.insert(perm.begin() + checked_axis(to, x.rank()), checked_axis(from, x.rank()));
  return transpose(x, perm);
}

Expr times_size(Expr x, const Dim& size) {
  return size == 1 ? x : x * size_value(x.builder(), size);
}

Expr checked_indices(Expr indices, const Dim& size) {
  return gather(iota(indices.builder(), size), indices, 0);
}

Expr element_positions(Expr x, Expr indices, int axis) {
  const auto stride = [&](int a) { return product(x.shape_from(a + 1)); };
  Expr positions = times_size(checked_indices(indices, x.size(axis)), stride(axis));
  for (int a = 0; a < x.rank(); ++a) {
    if (a == axis || indices.size(a) == 1) continue;
    const Expr own = iota(x.builder(), indices.size(a), x.rank() - a - 1);
    positions = positions + times_size(own, stride(a));
  }
  return positions;
}

Expr log1p(Expr x) {
  // Near 0, x / (sum - 1) undoes the rounding of the sum.
  const Expr sum = x + 1;
  const Expr logarithm = log(sum);
  const Expr corrected = select(equal(sum, x.scalar(1)), x, logarithm * (x / (sum - 1)));
  return select(less(x, x.scalar(1)), corrected, logarithm);
}

}  // namespace plait::ir::expr
