// Operators that read an image at computed points. Each is a weighted sum of gathered pixels.
#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/sliding.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using ir::Relation;

/// The taps of the axes multiply, and each combination adds to the graph.
constexpr std::size_t kMostTaps = 256;

/// One of the neighbours that an interpolation reads, for every point.
struct Tap {
  /// Whole numbers. They stay real until they are used, so that their arithmetic fuses.
  Expr index;
  std::optional<Expr> weight;
};
using Taps = std::vector<Tap>;

Expr clamped(Expr x, const Dim& low, const Dim& high) {
  return min(max(x, size_value(x.builder(), low, x.dtype())),
             size_value(x.builder(), high, x.dtype()));
}

Taps linear_taps(Expr at) {
  const Expr index = floor(at);
  return {{index, 1 - (at - index)}, {index + 1, at - index}};
}

Taps cubic_taps(Expr at) {
  constexpr double kA = -0.75;
  const auto near = [](Expr d) { return (d * (kA + 2) - (kA + 3)) * d * d + 1; };
  const auto far = [](Expr d) { return (((d - 5) * d + 8) * d - 4) * kA; };
  const Expr index = floor(at);
  const Expr t = at - index;
  return {
      {index - 1, far(t + 1)}, {index, near(t)}, {index + 1, near(1 - t)}, {index + 2, far(2 - t)}};
}

/// `x` with a border of zeros, one pixel wide, which stands for all that lies outside it.
Expr bordered(Expr x) {
  const Shape border = joined({0, 0}, Shape(x.rank() - 2, 1));
  return pad(x, border, border, "constant", x.scalar(0));
}

Taps within_border(Taps taps, const Dim& size) {
  for (Tap& tap : taps) tap.index = clamped(tap.index, -1, size) + 1;
  return taps;
}

/// For x: [N, C, spatial...], the weighted pixels [points..., C] of each combination of the axes'
/// taps, joined by `combine`. `images` holds the index into N of each point.
Expr blend(Expr x, Expr images, const std::vector<Taps>& axes, Op combine = Op::add) {
  Taps taps{{images, std::nullopt}};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (taps.size() * axes[axis].size() > kMostTaps) {
      refuse("interpolating between over ", kMostTaps, " pixels");
    }
    Taps finer;
    for (const Tap& outer : taps) {
      const Expr start = times_size(outer.index, x.size(2 + axis));
      for (const auto& [index, weight] : axes[axis]) {
        finer.push_back(
            {start + cast(index, DType::i64), outer.weight ? *outer.weight * *weight : weight});
      }
    }
    taps = std::move(finer);
  }
  const Expr pixels =
      reshape(move_axis(x, 1, x.rank() - 1), {x.size(0) * ir::product(x.shape_from(2)), x.size(1)});
  const auto term = [&](const Tap& tap) {
    const Expr values = gather(pixels, tap.index, 0);
    return tap.weight ? values * with_trailing_axes(cast(*tap.weight, x.dtype()), 1) : values;
  };
  Expr result = term(taps[0]);
  for (std::size_t i = 1; i < taps.size(); ++i) result = make(combine, {result, term(taps[i])});
  return result;
}

/// Element `index` of the last axis, without that axis.
Expr component(Expr x, std::int64_t index) {
  return without_axes(slice_axis(x, -1, index, 1), {x.rank() - 1});
}

/// Mirrors about the centres of the outer pixels with `aligned`, and else about their edges.
Expr reflected(Expr index, const Dim& size, bool aligned) {
  const Expr period = size_value(index.builder(), aligned ? size * 2 - 2 : size * 2);
  const Expr phase = make(Op::rem, {make(Op::rem, {index, period}) + period, period});
  return min(phase, period - phase - (aligned ? 0 : 1));
}

Expr grid_sample(Operation& op) {
  const Expr input = op.input(0);
  const Expr grid = widened(op.input(1));
  const int count = input.rank() - 2;
  if (count < 1 || grid.rank() != input.rank()) reject("X and its grid need one rank, at least 3");
  op.require(grid.size(0), Relation::equal, input.size(0));
  op.require(grid.size(-1), Relation::equal, count);
  const std::string_view mode = op.opset() < 20
                                    ? op.choice("mode", {"bilinear", "nearest", "bicubic"})
                                    : op.choice("mode", {"linear", "nearest", "cubic"});
  const std::string_view padding = op.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = op.flag("align_corners");
  std::vector<Taps> axes;
  for (int axis = 0; axis < count; ++axis) {
    const Dim size = input.size(2 + axis);
    if (padding != "zeros") op.require(1, Relation::at_most, size);
    const Expr length = size_value(op.builder(), size, grid.dtype());
    const Expr doubled = component(grid, count - 1 - axis) + 1;
    Expr at = aligned ? doubled * 0.5 * (length - 1) : (doubled * length - 1) * 0.5;
    // Further out, every tap reads the same; and an infinity would make the weights NaN.
    if (padding != "reflection") at = clamped(at, -3, size + 2);
    Taps taps = mode == "nearest"          ? Taps{{make(Op::round, {at}), {}}}
                : mode.ends_with("linear") ? linear_taps(at)
                                           : cubic_taps(at);
    for (Tap& tap : taps) {
      if (padding == "border") tap.index = clamped(tap.index, 0, size - 1);
      if (padding == "reflection")
        tap.index = reflected(cast(tap.index, DType::i64), size, aligned);
    }
    axes.push_back(padding == "zeros" ? within_border(taps, size) : taps);
  }
  Expr x = widened(input);
  if (mode != "nearest" && !ir::is_float(x.dtype())) x = cast(x, DType::f64);
  const Expr images = iota(op.builder(), x.size(0), count);
  const Expr y = blend(padding == "zeros" ? bordered(x) : x, images, axes);
  return cast(move_axis(y, count + 1, 1), input.dtype());
}

Expr affine_grid(Operation& op, Expr theta) {
  const Shape size = op.sizes_input(1, "size");
  if (size.size() != 4 && size.size() != 5) reject("its input 'size' must have 4 or 5 entries");
  const Shape points(size.begin() + 2, size.end());
  const std::int64_t count = std::ssize(points);
  if (theta.rank() != 3) reject("theta must have 3 axes");
  op.require(theta.size(0), Relation::equal, size[0]);
  op.require(theta.size(1), Relation::equal, count);
  const bool aligned = op.flag("align_corners");
  const Shape column = joined(points, {1});
  std::vector<Expr> columns;
  for (std::int64_t axis = count - 1; axis >= 0; --axis) {
    const Expr twice = cast(iota(op.builder(), points[axis], count - axis), DType::f64) * 2;
    const Dim span = aligned ? ir::max(points[axis] - 1, 1) : points[axis];
    const Expr at = (twice + (aligned ? 0 : 1)) / size_value(op.builder(), span, DType::f64) - 1;
    columns.push_back(broadcast(cast(at, theta.dtype()), column));
  }
  columns.push_back(broadcast(theta.scalar(1), column));
  const Expr base =
      reshape(concat(columns, static_cast<int>(count)), {ir::product(points), count + 1});
  return reshape(make(Op::matmul, {base, swap_last_axes(theta)}),
                 joined(joined({size[0]}, points), {count}));
}

Expr deformable_conv(Operation& op, Expr x) {
  ir::Builder& builder = op.builder();
  const Expr weights = widened(op.input(1));
  const Sliding s = sliding_of_weights(op, x, weights);
  const Dim groups = op.integer("group", 1);
  const Dim offset_groups = op.integer("offset_group", 1);
  op.require(1, Relation::at_most, ir::min(groups, offset_groups));
  const Shape outputs = s.counts();
  const Dim images = x.size(0) * offset_groups;
  const Dim window = ir::product(s.window);
  const Shape points{images, window, ir::product(outputs)};
  const auto per_point = [&](std::size_t index, const Dim& count) {
    const Expr given = widened(op.input(index));
    const Shape expected = joined({x.size(0), offset_groups * window * count}, outputs);
    require_shape(op, given, expected, ir::str("its input ", index));
    return reshape(given, {images, window, count, points[2]});
  };
  const Expr offsets = per_point(2, std::ssize(outputs));
  std::vector<Taps> axes;
  for (int axis = 0; axis < std::ssize(outputs); ++axis) {
    const Expr regular = cast(s.coordinates(builder, outputs, axis), x.dtype());
    const Expr at = regular + reshape(slice_axis(offsets, 2, axis, 1), points);
    axes.push_back(within_border(linear_taps(clamped(at, -1, s.input[axis])), s.input[axis]));
  }
  const Expr grouped =
      reshape(x, joined({images, ir::floor_div(x.size(1), offset_groups)}, s.input));
  Expr patches = move_axis(blend(bordered(grouped), iota(builder, images, 2), axes), 3, 1);
  if (op.has_input(4)) patches = patches * reshape(per_point(4, 1), {images, 1, window, points[2]});
  const Dim depth = weights.size(1) * window;
  const Expr filters = reshape(weights, {groups, ir::floor_div(weights.size(0), groups), depth});
  const Expr sums =
      make(Op::matmul, {filters, reshape(patches, {x.size(0), groups, depth, points[2]})});
  const Expr y = reshape(sums, joined({x.size(0), weights.size(0)}, outputs));
  if (!op.has_input(3)) return y;
  return y + with_trailing_axes(reshape(widened(op.input(3)), {y.size(1)}), y.rank() - 2);
}

// A region is pooled over points [region, bin row, bin column, sample row, sample column].

/// Values [regions, bins, samples] of one axis of the image, among the axes of the points.
Expr among_points(Expr x, int axis) {
  Shape shape{x.size(0), 1, 1, 1, 1};
  shape[1 + axis] = x.size(1);
  shape[3 + axis] = x.size(2);
  return reshape(x, shape);
}

/// The largest of some whole numbers, as a size.
Dim largest_count(Operation& op, Expr counts) {
  const Expr most = reduce(Op::reduce_max, flattened(cast(counts, DType::i64)), {0});
  return op.bind_sizes(max(most, most.scalar(1)))[0];
}

Expr pooled_regions(Expr samples, Op reduction) {
  return move_axis(without_axes(reduce(reduction, samples, {3, 4}), {3, 4}), 3, 1);
}

Expr roi_align(Operation& op, Expr x) {
  ir::Builder& builder = op.builder();
  if (x.rank() != 4) reject("X must have 4 axes");
  const Expr images = checked_indices(op.input(2), x.size(0));
  require_shape(op, op.input(1), {images.size(0), 4}, "'rois'");
  op.require(1, Relation::at_most, x.size(2) * x.size(3));
  const bool averages = op.choice("mode", {"avg", "max"}) == "avg";
  const bool centred =
      op.opset() >= 16 && op.choice("coordinate_transformation_mode",
                                    {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const std::int64_t ratio = op.integer("sampling_ratio", 0);
  const Expr corners = with_trailing_axes(widened(op.input(1)), 1) * op.real("spatial_scale", 1) -
                       (centred ? 0.5 : 0);
  std::vector<Taps> axes;
  for (const int axis : {0, 1}) {
    const Dim size = x.size(2 + axis);
    const std::int64_t bins = op.integer(axis == 0 ? "output_height" : "output_width", 1);
    const Expr start = slice_axis(corners, 1, 1 - axis, 1);
    Expr extent = slice_axis(corners, 1, 3 - axis, 1) - start;
    if (!centred) extent = max(extent, x.scalar(1));
    const Expr bin = extent / static_cast<double>(bins);
    // Each region has its own number of samples; up to the largest, its last one repeats.
    const Expr own = ratio > 0 ? x.scalar(static_cast<double>(ratio)) : make(Op::ceil, {bin});
    const Expr slots = cast(iota(builder, ratio > 0 ? ratio : largest_count(op, own)), x.dtype());
    const Expr count = max(own, x.scalar(1));
    const Expr at = start + cast(iota(builder, bins, 1), x.dtype()) * bin +
                    (min(slots, count - 1) + 0.5) * bin / count;
    const Expr inside = less_equal(x.scalar(-1), at) &
                        less_equal(at, size_value(builder, size, x.dtype())) &
                        less(averages ? slots : x.scalar(0), own);
    Taps taps = linear_taps(clamped(at, 0, size - 1));
    for (auto& [index, weight] : taps) {
      index = among_points(clamped(index, 0, size - 1), axis);
      weight =
          among_points(select(inside, averages ? *weight / count : *weight, x.scalar(0)), axis);
    }
    axes.push_back(taps);
  }
  // ONNX's `max` takes the largest of the weighted neighbours, and does not interpolate.
  const Expr samples = blend(x, with_trailing_axes(images, 4), axes, averages ? Op::add : Op::max);
  return pooled_regions(samples, averages ? Op::reduce_sum : Op::reduce_max);
}

Expr max_roi_pool(Operation& op, Expr x) {
  ir::Builder& builder = op.builder();
  const Integers bins = op.integers("pooled_shape");
  if (x.rank() != 4 || bins.size() != 2) reject("it pools images of 2 spatial axes");
  const Expr rois = widened(op.input(1));
  require_shape(op, rois, {rois.size(0), 5}, "'rois'");
  const Expr scaled = with_trailing_axes(rois, 1) * op.real("spatial_scale", 1);
  const Expr corners = make(Op::sign, {scaled}) * floor(abs(scaled) + 0.5);
  std::vector<Taps> axes;
  for (const int axis : {0, 1}) {
    const Dim size = x.size(2 + axis);
    const Expr start = slice_axis(corners, 1, 2 - axis, 1);
    const Expr extent = max(slice_axis(corners, 1, 4 - axis, 1) - start + 1, x.scalar(1));
    const Expr bin = extent / static_cast<double>(bins[axis]);
    const Expr steps = cast(iota(builder, bins[axis], 1), x.dtype());
    const auto edge = [&](Expr at) { return clamped(cast(at + start, DType::i64), 0, size); };
    const Expr first = edge(floor(steps * bin));
    const Expr end = edge(make(Op::ceil, {(steps + 1) * bin}));
    const Expr at = min(first + iota(builder, largest_count(op, end - first)), end - 1);
    // An empty bin reads the border.
    axes.push_back({{among_points(select(less(first, end), at + 1, at.scalar(0)), axis), {}}});
  }
  const Expr images = checked_indices(cast(component(rois, 0), DType::i64), x.size(0));
  return pooled_regions(blend(bordered(x), with_trailing_axes(images, 4), axes), Op::reduce_max);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AffineGrid", in_wide_type<affine_grid>},
    {"DeformConv", in_wide_type<deformable_conv>},
    {"GridSample", grid_sample},
    {"MaxRoiPool", in_wide_type<max_roi_pool>},
    {"RoiAlign", in_wide_type<roi_align>},
});

}  // namespace

Family sampling_operators() { return kOperators; }

}  // namespace plait::onnx
