// Operators that read or change a shape, and leave the elements in their order.
#include <algorithm>
#include <array>

#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr shape_of(Operation& op) {
  const Expr x = op.input(0);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const std::int64_t start = bound(op.integer("start", 0));
  const Shape sizes = x.shape(start, std::max(start, bound(op.integer("end", x.rank()))));
  return {op.builder(), op.builder().dims(sizes, {std::ssize(sizes)})};
}

Expr size_of(Operation& op) { return size_value(op.builder(), ir::product(op.input(0).shape())); }

/// Reshape's shape. Elements that only a request knows are bound once their 0 and -1 are resolved.
Shape target_shape(Operation& op, Expr x, bool literal_zeros) {
  if (!ir::is_integer(op.input(1).dtype())) reject("its input 'shape' must hold integers");
  const std::vector<std::optional<Dim>> known = op.body().known_sizes(op.input(1));
  if (std::ranges::all_of(known, [](const auto& size) { return size.has_value(); })) {
    return op.sizes_input(1, "shape");
  }
  Expr sizes = reshape(cast(op.input(1), DType::i64), {std::ssize(known)});
  if (!literal_zeros) {
    Shape copied = x.shape();
    copied.resize(known.size(), 0);
    const Expr own{op.builder(), op.builder().dims(copied, sizes.shape())};
    sizes = select(equal(sizes, sizes.scalar(0)), own, sizes);
  }
  const Expr is_open = equal(sizes, sizes.scalar(-1));
  const Expr given = reduce(Op::reduce_prod, select(is_open, sizes.scalar(1), sizes), {0});
  const Expr open = size_value(op.builder(), ir::product(x.shape())) / given;
  Shape shape = op.bind_sizes(select(is_open, open, sizes));
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = known[i].value_or(shape[i]);
  return shape;
}

Expr reshape_to(Operation& op) {
  op.needs_opset(5);
  const Expr x = op.input(0);
  const bool literal_zeros = op.flag("allowzero");
  Shape shape = target_shape(op, x, literal_zeros);
  // A size that is copied cancels out, so the open one is known even if that is 0.
  Shape sources = x.shape();
  Dim given = 1;
  std::optional<std::size_t> open;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == -1) {
      if (open) reject("its shape has -1 more than once");
      open = i;
    } else if (shape[i] == 0 && !literal_zeros) {
      shape[i] = x.size(static_cast<std::int64_t>(i));
      sources[i] = 1;
    } else {
      given = given * shape[i];
    }
  }
  if (open && given == 0) reject("its shape has both 0 and -1");
  if (open) shape[*open] = ir::floor_div(ir::product(sources), given);
  return reshape(x, shape);
}

Expr flatten(Operation& op) {
  const Expr x = op.input(0);
  const std::int64_t given = op.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : checked_axis(given, x.rank());
  return reshape(x, {ir::product(x.shape(0, axis)), ir::product(x.shape_from(axis))});
}

Expr squeeze(Operation& op) {
  const Expr x = op.input(0);
  Integers axes = checked_axes(op.integers("axes", 13, 1).value_or(Integers()), x.rank());
  for (const std::int64_t axis : axes) op.require(x.size(axis), ir::Relation::equal, 1);
  if (!axes.empty()) return without_axes(x, axes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr is_one = equal(size_value(op.builder(), x.size(axis)), size_value(op.builder(), 1));
    if (decided(op.body().constant_value(is_one, "whether a size is 1")) == true)
      axes.push_back(axis);
  }
  return without_axes(x, axes);
}

Expr unsqueeze(Operation& op) {
  const Expr x = op.input(0);
  const auto given = op.integers("axes", 13, 1);
  if (!given) reject("'axes' is missing");
  Integers axes = checked_axes(*given, x.rank() + std::ssize(*given));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

std::vector<Datum> identity(Operation& op) { return {op.datum(0)}; }

constexpr auto kOperators = std::to_array<Operator>({
    {"Flatten", flatten},
    {"Identity", identity},
    {"Reshape", reshape_to},
    {"Shape", shape_of},
    {"Size", size_of},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
});

}  // namespace

Family shape_operators() { return kOperators; }

}  // namespace plait::onnx
