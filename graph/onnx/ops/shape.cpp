// Operators that read or change a shape, and leave the elements in their order.
#include <algorithm>
#include <array>
#include <numeric>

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

/// Whether a computed size is a factor of the number of elements, as where a model splits or joins
/// axes. It is then never -1, and 0 only if there are no elements.
bool is_factor(const Dim& size, const Dim& count) {
  const auto grows = [](const Dim& dim) {
    const auto degree = [](const ir::Term& term) { return term.factors.size(); };
    return dim.is_constant() ? dim.constant() > 0
                             : std::ranges::max(dim.terms(), {}, degree).coefficient > 0;
  };
  const Dim rest = ir::floor_div(count, size);
  return grows(size) && grows(rest) && rest * size == count;
}

/// Replaces each 0 and -1 in `shape`, also where only a request's sizes decide that it is one.
Shape resolved(Operation& op, Expr x, Shape shape, bool literal_zeros) {
  const Shape asked = shape;
  // A size that is copied cancels out, so the open one is known even if that is 0.
  Shape sources = x.shape();
  const Dim count = ir::product(sources);
  Dim given = 1;
  // For each axis, 1 where it is open and else 0.
  Shape open(shape.size(), 0);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const Dim size = shape[i];
    if (size == -1) {
      if (std::ranges::count(open, Dim(1)) > 0) reject("its shape has -1 more than once");
      open[i] = 1;
      shape[i] = 0;
    } else if (size == 0 && !literal_zeros) {
      shape[i] = x.size(static_cast<std::int64_t>(i));
      sources[i] = 1;
    } else if (size.is_constant() || is_factor(size, count)) {
      given = given * size;
    } else {
      const std::int64_t least = op.builder().lower_bound(size);
      if (least < 0) {
        op.require(need::at_least("an entry of its shape", size, -1));
        open[i] = ir::min(ir::max(size * -1, 0), 1);
        shape[i] = ir::max(size, 0);
      }
      Dim copies = 0;
      if (least <= 0 && !literal_zeros && i < sources.size() && sources[i] != size) {
        copies = 1 - open[i] - ir::min(shape[i], 1);
      }
      given = given * (copies == 0 && open[i] == 0 ? size : ir::max(size, 1));
      if (copies == 0) continue;
      shape[i] = shape[i] + copies * sources[i];
      sources[i] = sources[i] + copies * (1 - sources[i]);
    }
  }
  const Dim opened = std::accumulate(open.begin(), open.end(), Dim(0));
  if (opened == 0) return shape;
  if (opened == 1 && given == 0) reject("its shape has both 0 and -1");
  op.require(need::that(opened, ir::Relation::at_most, 1, "its shape is ", asked,
                        ", and may have -1 only once"));
  const Dim rest = ir::floor_div(ir::product(sources), given);
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] + open[i] * rest;
  if (opened == 1) {
    op.require(need::that(count, ir::Relation::equal, ir::product(shape), "cannot reshape ",
                          x.shape(), " to ", asked, ": no size in place of -1 gives ", count,
                          " elements"));
  }
  return shape;
}

/// Reshape's shape. Elements that only a request knows are bound once their 0 and -1 are resolved.
Shape target_shape(Operation& op, Expr x, bool literal_zeros) {
  if (!ir::is_integer(op.input(1).dtype())) reject("its input 'shape' must hold integers");
  const std::vector<std::optional<Dim>> known = op.body().known_sizes(op.input(1));
  if (std::ranges::all_of(known, [](const auto& size) { return size.has_value(); })) {
    return resolved(op, x, op.sizes_input(1, "shape"), literal_zeros);
  }
  const auto length = std::ssize(known);
  const Expr sizes = reshape(cast(op.input(1), DType::i64), {length});
  const Expr one = sizes.scalar(1);
  Shape matched = x.shape();
  matched.resize(known.size(), 1);
  const Expr own{op.builder(), op.builder().dims(matched, sizes.shape())};
  const Dim copiers = literal_zeros ? 0 : x.rank();
  const Expr copies = equal(sizes, sizes.scalar(0)) &
                      less(iota(op.builder(), length), size_value(op.builder(), copiers));
  const Expr is_open = equal(sizes, sizes.scalar(-1));
  const Dim rest = ir::product(x.shape_from(std::min<std::int64_t>(length, x.rank())));
  const Expr count = reduce(Op::reduce_prod, select(copies, one, own), {0});
  const Expr given = reduce(Op::reduce_prod, select(is_open | copies, one, sizes), {0});
  const Expr open = count * size_value(op.builder(), rest) / given;
  Shape shape = op.bind_sizes(select(is_open, open, select(copies, own, sizes)));
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const bool is_plain = known[i] && (op.builder().lower_bound(*known[i]) > 0 ||
                                       (i < x.shape().size() && *known[i] == matched[i]));
    if (is_plain) shape[i] = *known[i];
    if (known[i] == Dim(0) && !literal_zeros) shape[i] = x.size(static_cast<std::int64_t>(i));
  }
  return shape;
}

Expr reshape_to(Operation& op) {
  const Expr x = op.input(0);
  if (op.opset() < 5) {
    const Integers sizes = op.integers("shape");
    return reshape(x, resolved(op, x, {sizes.begin(), sizes.end()}, false));
  }
  return reshape(x, target_shape(op, x, op.flag("allowzero")));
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
  for (const std::int64_t axis : axes) op.require_axis("", x, axis, 1);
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

std::vector<OnnxValue> identity(Operation& op) { return {op.onnx_value(0)}; }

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
