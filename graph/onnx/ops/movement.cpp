// Operators that copy elements to places that the sizes alone decide.
#include "graph/onnx/ops/movement.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <ranges>

#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using ir::Relation;

Expr permute(Operation& op) {
  const Expr x = op.input(0);
  Integers backwards = axis_range(0, x.rank());
  std::ranges::reverse(backwards);
  return transpose(x, op.integers("perm", backwards));
}

/// The size on an axis of those parts that add something to the joined one.
Dim filled_size(const std::vector<Expr>& parts, int joined_axis, int axis) {
  const auto adds = [&](Expr part) {
    return part.builder().lower_bound(part.size(joined_axis)) > 0;
  };
  const auto is_fixed = [&](Expr part) { return part.size(axis).is_constant(); };
  auto sure = std::ranges::find_if(parts, adds);
  if (sure != parts.end() && is_fixed(*sure)) return sure->size(axis);
  if (const auto fixed = std::ranges::find_if(parts, is_fixed); fixed != parts.end()) sure = fixed;
  if (sure != parts.end()) return sure->size(axis);
  Dim size = parts.back().size(axis);
  for (const Expr part : parts | std::views::reverse)
    size = size + ir::min(part.size(joined_axis), 1) * (part.size(axis) - size);
  return size;
}

/// As in ONNX Runtime, a part that adds nothing to the axis may have any other sizes.
Expr concatenate(Operation& op) {
  std::vector<Expr> parts = op.inputs();
  const int rank = parts[0].rank();
  const int axis = checked_axis(op.opset() < 4 ? op.integer("axis", 1) : op.integer("axis"), rank);
  const auto is_empty = [&](Expr part) { return part.rank() == rank && part.size(axis) == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  if (!std::ranges::all_of(parts, [&](Expr part) { return part.rank() == rank; }))
    return concat(parts, axis);
  Shape shape;
  for (int a = 0; a < rank; ++a) shape.push_back(a == axis ? 0 : filled_size(parts, axis, a));
  for (Expr& part : parts) {
    shape[axis] = part.size(axis);
    if (op.builder().lower_bound(shape[axis]) > 0) continue;
    const Dim adds = ir::min(shape[axis], 1);
    for (int a = 0; a < rank; ++a) {
      op.require(need::that(part.size(a) * adds, Relation::equal, shape[a] * adds, "cannot join ",
                            part.shape(), " along axis ", axis, ": sizes ", shape[a], " and ",
                            part.size(a), " of axis ", a, " must be equal"));
    }
    part = reshape(part, shape);
  }
  return concat(parts, axis);
}

Shape even_parts(Operation& op, const Dim& size, std::int64_t count) {
  if (!op.has("num_outputs")) return Shape(count, ir::floor_div(size, count));
  if (op.integer("num_outputs") != count) reject("'num_outputs' is not its number of outputs");
  Shape parts(count, ir::ceil_div(size, count));
  parts.back() = size - parts[0] * (count - 1);
  return parts;
}

Expr split(Operation& op) {
  const Expr x = op.input(0);
  const int axis = checked_axis(op.integer("axis", 0), x.rank());
  const auto count = static_cast<std::int64_t>(op.output_count());
  Shape parts = op.sizes("split", 13, 1).value_or(Shape());
  if (parts.empty()) parts = even_parts(op, x.size(axis), count);
  if (std::ssize(parts) != count) reject("it has ", count, " outputs for ", parts.size(), " parts");
  const Dim total = std::accumulate(parts.begin(), parts.end(), Dim(0));
  op.require(need::that(total, Relation::equal, x.size(axis), "axis ", axis, " has size ",
                        x.size(axis), ", and its parts add up to ", total));
  Dim start = parts[0];
  for (std::int64_t i = 1; i < count; ++i) {
    if (op.wants(i)) op.set_output(i, slice_axis(x, axis, start, parts[i]));
    start = start + parts[i];
  }
  return slice_axis(x, axis, 0, parts[0]);
}

/// Slice's start or end, counted from the front and clamped to [low, high].
Dim slice_bound(Operation& op, const Dim& given, const Dim& size, const Dim& low, const Dim& high) {
  // Models write "to the end" as a limit of int32 or int64. Knowing that keeps the result simple.
  constexpr std::int64_t kFar = std::numeric_limits<std::int32_t>::max();
  if (given.is_constant() && (given.constant() >= kFar || given.constant() <= -kFar)) {
    const std::int64_t far = std::abs(std::max(given.constant(), -(std::int64_t{1} << 60)));
    if (far < (std::int64_t{1} << 60))
      op.require(need::at_most("the size of a sliced axis", size, far - 1));
    return given.constant() > 0 ? high : ir::min(low, high);
  }
  const Dim from_the_end = ir::min(ir::max(given * -1, 0), 1);
  return ir::min(ir::max(given + from_the_end * size, low), high);
}

Expr slice_ranges(Operation& op) { return slice_by_ranges(op, 10); }

Expr pad_axes(Operation& op) {
  const Expr x = op.input(0);
  const auto pads = op.sizes("pads", 11, 1, Sign::any);
  const Integers axes =
      checked_axes(op.integers("axes", 18, 3).value_or(axis_range(0, x.rank())), x.rank());
  if (!pads || pads->size() != 2 * axes.size()) {
    reject("'pads' must have ", 2 * axes.size(), " entries");
  }
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = (*pads)[i];
    after[axes[i]] = (*pads)[i + axes.size()];
  }
  const Expr value = op.has_input(2) ? reshape(op.input(2), {}) : x.scalar(op.real("value", 0));
  return pad(x, before, after, op.choice("mode", {"constant", "reflect", "edge", "wrap"}), value);
}

Expr center_crop_pad(Operation& op) {
  Expr x = op.input(0);
  const Shape sizes = op.sizes_input(1, "shape");
  const Integers axes = checked_axes(op.integers("axes", axis_range(0, x.rank())), x.rank());
  if (sizes.size() != axes.size()) reject("'shape' must have ", axes.size(), " entries");
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const Dim kept = ir::min(x.size(axis), sizes[i]);
    x = slice_axis(x, axis, ir::floor_div(x.size(axis) - kept, 2), kept);
    before[axis] = ir::floor_div(sizes[i] - kept, 2);
    after[axis] = sizes[i] - kept - before[axis];
  }
  const ir::Attrs attrs{{"before", before}, {"after", after}, {"mode", "constant"}};
  return make(Op::pad, {x, x.scalar(0)}, attrs);
}

Expr expand(Operation& op) {
  const Expr x = op.input(0);
  Shape shape = op.sizes_input(1, "shape");
  if (std::ssize(shape) < x.rank()) shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (int back = 1; back <= x.rank(); ++back) {
    Dim& size = shape.end()[-back];
    const Dim result = ir::broadcast(size, x.size(-back));
    op.require(need::that(size, Relation::broadcasts_to, result, "axis ", x.rank() - back,
                          " has size ", x.size(-back), ", and must have size 1 or ", size));
    size = result;
  }
  return broadcast(x, shape);
}

Expr tile(Operation& op) {
  op.needs_opset(6);
  Expr x = op.input(0);
  const Shape repeats = op.sizes_input(1, "repeats");
  if (std::ssize(repeats) != x.rank()) reject("'repeats' must have ", x.rank(), " entries");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Shape front = x.shape(0, axis);
    const Shape back = x.shape_from(axis);
    Shape result = x.shape();
    result[axis] = result[axis] * repeats[axis];
    x = reshape(x, joined(joined(front, {1}), back));
    x = reshape(broadcast(x, joined(joined(front, {repeats[axis]}), back)), result);
  }
  return x;
}

Dim block_size(Operation& op, Expr x) {
  if (x.rank() != 4) reject("its input must have 4 axes");
  const std::int64_t size = op.integer("blocksize");
  if (size < 1) reject("'blocksize' must be positive");
  return size;
}

Expr depth_to_space(Operation& op) {
  const Expr x = op.input(0);
  const Dim b = block_size(op, x);
  const Shape s = x.shape();
  const Dim channels = ir::floor_div(s[1], b * b);
  const Expr blocks =
      op.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {s[0], b, b, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {s[0], channels, b, b, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {s[0], channels, s[2] * b, s[3] * b});
}

Expr space_to_depth(Operation& op) {
  const Expr x = op.input(0);
  const Dim b = block_size(op, x);
  const Shape s = x.shape();
  const Dim height = ir::floor_div(s[2], b);
  const Dim width = ir::floor_div(s[3], b);
  const Integers perm = op.choice("mode", {"DCR", "CRD"}) == "DCR" ? Integers{0, 3, 5, 1, 2, 4}
                                                                   : Integers{0, 1, 3, 5, 2, 4};
  const Expr blocks = transpose(reshape(x, {s[0], s[1], height, b, width, b}), perm);
  return reshape(blocks, {s[0], s[1] * b * b, height, width});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CenterCropPad", center_crop_pad},
    {"Concat", concatenate},
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Pad", pad_axes},
    {"Slice", slice_ranges},
    {"SpaceToDepth", space_to_depth},
    {"Split", split},
    {"Tile", tile},
    {"Transpose", permute},
});

}  // namespace

Expr slice_by_ranges(Operation& op, int moved) {
  const Expr x = op.input(0);
  const auto starts = op.sizes("starts", moved, 1, Sign::any);
  const auto ends = op.sizes("ends", moved, 2, Sign::any);
  if (!starts || !ends) reject("'starts' or 'ends' is missing");
  const std::size_t count = starts->size();
  const Integers axes = checked_axes(
      op.integers("axes", moved, 3).value_or(axis_range(0, std::ssize(*starts))), x.rank());
  const Integers steps = op.integers("steps", moved, 4).value_or(Integers(count, 1));
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    reject("its starts, ends, axes and steps differ in number");
  }

  Shape first(x.rank(), 0);
  Integers strides(x.rank(), 1);
  Shape shape = x.shape();
  for (std::size_t i = 0; i < count; ++i) {
    if (steps[i] == 0) reject("a step is 0");
    // No axis is this long, so a larger step reads the same one element.
    constexpr std::int64_t kLongest = std::int64_t{1} << 48;
    const std::int64_t step = std::clamp(steps[i], -kLongest, kLongest);
    const Dim size = shape[axes[i]];
    const Dim high = step > 0 ? size : size - 1;
    const Dim start = slice_bound(op, (*starts)[i], size, 0, high);
    const Dim end = slice_bound(op, (*ends)[i], size, step > 0 ? 0 : -1, high);
    first[axes[i]] = start;
    strides[axes[i]] = step;
    shape[axes[i]] = ir::ceil_div(ir::max(step > 0 ? end - start : start - end, 0), std::abs(step));
  }
  return slice(x, first, strides, shape);
}

Family movement_operators() { return kOperators; }

}  // namespace plait::onnx
