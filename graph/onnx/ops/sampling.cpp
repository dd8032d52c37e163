// Operators that read an image at computed points.
#include <algorithm>
#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/sliding.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

/// The taps of the axes multiply, and each combination adds to the graph.
constexpr std::int64_t kMostTaps = 256;
constexpr std::int64_t kWindowParts = 9;
/// Along one axis of a bin. Real models take 2.
constexpr std::int64_t kMostSamples = 4096;

Expr sampled(Expr x, Expr points, std::string_view mode, ir::Attrs attrs) {
  const int bits = mode == "nearest" ? 0 : mode == "linear" ? 1 : 2;
  if (std::int64_t{1} << (bits * (x.rank() - 2)) > kMostTaps) {
    refuse("interpolating between over ", kMostTaps, " pixels");
  }
  attrs.set({"mode", mode});
  return make(Op::grid_sample, {x, points}, attrs);
}

Expr grid_sample(Operation& op) {
  const Expr input = op.input(0);
  const Expr grid = widened(op.input(1));
  const int count = input.rank() - 2;
  if (count < 1 || grid.rank() != input.rank()) reject("X and its grid need one rank, at least 3");
  op.require_axis("its grid", grid, 0, input.size(0));
  op.require_axis("its grid", grid, -1, count);
  const std::string_view name = op.opset() < 20
                                    ? op.choice("mode", {"bilinear", "nearest", "bicubic"})
                                    : op.choice("mode", {"linear", "nearest", "cubic"});
  const std::string_view mode = name.substr(name.starts_with("bi") ? 2 : 0);
  Expr x = widened(input);
  if (mode != "nearest" && !ir::is_float(x.dtype())) x = cast(x, DType::f64);
  const Shape places = grid.shape(1, count + 1);
  const Expr y = sampled(x, reshape(grid, {x.size(0), ir::product(places), count}), mode,
                         {{"padding", op.choice("padding_mode", {"zeros", "border", "reflection"})},
                          {"aligned", op.flag("align_corners")}});
  return cast(reshape(y, joined(x.shape(0, 2), places)), input.dtype());
}

Expr affine_grid(Operation& op, Expr theta) {
  const Shape size = op.sizes_input(1, "size");
  if (size.size() != 4 && size.size() != 5) reject("its input 'size' must have 4 or 5 entries");
  const Shape points(size.begin() + 2, size.end());
  const std::int64_t count = std::ssize(points);
  if (theta.rank() != 3) reject("theta must have 3 axes");
  op.require_axis("theta", theta, 0, size[0]);
  op.require_axis("theta", theta, 1, count);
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
  op.require(need::at_least("a number of groups", ir::min(groups, offset_groups), 1));
  const Shape outputs = s.counts();
  const Dim images = x.size(0) * offset_groups;
  const Dim window = ir::product(s.window);
  const Shape points{images, window, ir::product(outputs)};
  const auto per_point = [&](std::size_t index, const Dim& count) {
    const Expr given = widened(op.input(index));
    const Shape expected = joined({x.size(0), offset_groups * window * count}, outputs);
    require_shape(op, given, expected, base::str("its input ", index));
    return reshape(given, {images, window, count, points[2]});
  };
  const Expr offsets = per_point(2, std::ssize(outputs));
  std::vector<Expr> coordinates;
  for (int axis = x.rank() - 3; axis >= 0; --axis) {
    const Expr regular = cast(s.coordinates(builder, outputs, axis), x.dtype());
    const Expr at = regular + reshape(slice_axis(offsets, 2, axis, 1), points);
    coordinates.push_back(reshape(at, {images, window, points[2], 1}));
  }
  const Dim channels = ir::floor_div(x.size(1), offset_groups);
  const Expr planes = reshape(x, joined({images, channels}, s.input));
  const Expr places = concat(coordinates, 3);
  const Shape filter_rows{groups, ir::floor_div(weights.size(0), groups)};
  const Expr filters = reshape(weights, joined(filter_rows, {weights.size(1), window}));
  const auto sum_over_taps = [&](const Dim& first, const Dim& taps) {
    const Expr at =
        reshape(slice_axis(places, 1, first, taps), {images, taps * points[2], places.size(3)});
    Expr samples = reshape(sampled(planes, at, "linear", {{"padding", "zeros"}, {"in_pixels", 1}}),
                           {images, channels, taps, points[2]});
    if (op.has_input(4)) {
      const Expr mask = slice_axis(per_point(4, 1), 1, first, taps);
      samples = samples * reshape(mask, {images, 1, taps, points[2]});
    }
    const Dim size_k = weights.size(1) * taps;
    return make(Op::matmul,
                {reshape(slice_axis(filters, 3, first, taps), joined(filter_rows, {size_k})),
                 reshape(samples, {x.size(0), groups, size_k, points[2]})});
  };
  // In parts, since the samples of the whole window are that many times the size of the image.
  const std::int64_t known = window.is_constant() ? window.constant() : 0;
  const std::int64_t step = (known + kWindowParts - 1) / kWindowParts;
  Expr sums = sum_over_taps(0, known > 0 ? Dim(step) : window);
  for (std::int64_t first = step; first < known; first += step) {
    sums = sums + sum_over_taps(first, std::min(step, known - first));
  }
  const Expr y = reshape(sums, joined({x.size(0), weights.size(0)}, outputs));
  if (!op.has_input(3)) return y;
  return y + with_trailing_axes(reshape(widened(op.input(3)), {y.size(1)}), y.rank() - 2);
}

Expr roi_align(Operation& op, Expr x) {
  const bool centred =
      op.opset() >= 16 && op.choice("coordinate_transformation_mode",
                                    {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const std::int64_t samples = op.integer("sampling_ratio", 0);
  if (samples > kMostSamples) refuse("a 'sampling_ratio' over ", kMostSamples);
  const bool averages = op.choice("mode", {"avg", "max"}) == "avg";
  return make(Op::roi_pool, {x, widened(op.input(1)), cast(op.input(2), DType::i64)},
              {{"bins", Shape{op.integer("output_height", 1), op.integer("output_width", 1)}},
               {"scale", op.real("spatial_scale", 1)},
               {"mode", averages ? "average" : "weighted_max"},
               {"samples", std::max<std::int64_t>(samples, 0)},
               {"centred", centred}});
}

Expr max_roi_pool(Operation& op, Expr x) {
  const Expr rois = widened(op.input(1));
  require_shape(op, rois, {rois.size(0), 5}, "'rois'");
  const Expr images = cast(flattened(slice_axis(rois, 1, 0, 1)), DType::i64);
  return make(Op::roi_pool, {x, slice_axis(rois, 1, 1, 4), images},
              {{"bins", op.integers("pooled_shape")},
               {"scale", op.real("spatial_scale", 1)},
               {"mode", "max"}});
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
