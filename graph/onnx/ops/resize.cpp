// Resizing, one axis at a time: a gather of the nearest elements, and their weighted sum.
// Coordinates are computed in f64 by the graph, so that they fold wherever the sizes are fixed.
#include <algorithm>
#include <array>
#include <cmath>

#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

struct Method {
  std::string_view mode;
  std::string_view transform = "asymmetric";
  /// Empty before opset 11, which rounds down when it enlarges and up when it shrinks.
  std::string_view rounding;
  double cubic_a = 0;
  double outside_value = 0;
  bool exclude_outside = false;
  bool antialias = false;
};

struct Axis {
  int index;
  Dim from;
  Dim to;
  /// Without it, the scale is exactly `to / from`.
  std::optional<double> scale;
  double roi_start = 0;
  double roi_end = 1;
};

/// floor(size * scale). An f32 scale stands for the largest number that rounds to it, so that 10
/// times 0.7 is 7.
Dim scaled_size(const Dim& size, double scale) {
  if (!(scale >= 0x1p-20 && scale <= 0x1p20)) reject("the scale ", scale, " is out of range");
  const int shift = 24 - std::ilogb(scale);
  const auto numerator = static_cast<std::int64_t>(std::ldexp(scale, shift));
  const bool rounded = numerator % 4096 != 0;
  return ir::floor_div(size * (numerator + (rounded ? 1 : 0)), std::int64_t{1} << shift);
}

/// Where in the input each element of the output lies. Multiplying first keeps ties exact.
Expr coordinates(ir::Builder& builder, const Method& method, const Axis& axis) {
  const auto real = [&](const Dim& size) { return size_value(builder, size, DType::f64); };
  const auto unscaled = [&](Expr x) {
    return axis.scale ? x / *axis.scale : x * real(axis.from) / real(axis.to);
  };
  const Expr x = cast(iota(builder, axis.to), DType::f64);
  if (method.transform == "asymmetric") return unscaled(x);
  if (method.transform == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  const Expr centred = unscaled(x + 0.5) - 0.5;
  if (method.transform == "half_pixel") return centred;
  if (method.transform == "half_pixel_symmetric") {
    return centred + (real(axis.from) - unscaled(real(axis.to))) * 0.5;
  }
  const Expr several = less(x.scalar(1), real(axis.to));
  if (method.transform == "pytorch_half_pixel") return select(several, centred, x.scalar(0));
  const Expr last = real(axis.from - 1);
  const Expr aligned = x * last / real(ir::max(axis.to - 1, 1));
  if (method.transform == "align_corners") return aligned;
  return select(several, aligned, last * 0.5) * (axis.roi_end - axis.roi_start) +
         last * axis.roi_start;
}

Expr clamped_indices(Expr positions, const Dim& size) {
  const Expr indices = cast(positions, DType::i64);
  return min(max(indices, indices.scalar(0)), size_value(positions.builder(), size - 1));
}

Expr nearest(Expr at, const Method& method, const Axis& axis) {
  if (method.rounding == "round_prefer_floor") return make(Op::ceil, {at - 0.5});
  if (method.rounding == "round_prefer_ceil") return floor(at + 0.5);
  const bool up = method.rounding.empty() ? axis.scale < 1 : method.rounding == "ceil";
  return up ? make(Op::ceil, {at}) : floor(at);
}

Expr weight_at(Expr distance, const Method& method) {
  const Expr d = abs(distance);
  const Expr zero = d.scalar(0);
  if (method.mode == "linear") return max(1 - d, zero);
  const double a = method.cubic_a;
  const Expr near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Expr far = (((d - 5) * d + 8) * d - 4) * a;
  return select(less_equal(d, d.scalar(1)), near, select(less(d, d.scalar(2)), far, zero));
}

/// What distances are multiplied by: antialiasing widens the filter when it shrinks.
double narrowing(const Method& method, const Axis& axis) {
  if (!method.antialias) return 1;
  if (axis.scale) return std::min(*axis.scale, 1.0);
  if (axis.to == 0 || axis.to.constant() >= axis.from.constant()) return 1;
  return static_cast<double>(axis.to.constant()) / static_cast<double>(axis.from.constant());
}

/// `indices` and `weights` have a row of taps for each position along `axis` of the result.
Expr weighted_sum(Expr x, int axis, Expr indices, Expr weights) {
  const auto terms = [&](Expr at, Expr factors) {
    return gather(x, at, axis) * with_trailing_axes(factors, x.rank() - axis - 1);
  };
  // A few taps are added one by one, which fuses into a single pass.
  constexpr std::int64_t kFewTaps = 4;
  const std::int64_t taps = indices.size(1).constant();
  if (taps > kFewTaps) {
    return without_axes(reduce(Op::reduce_sum, terms(indices, weights), {axis + 1}), {axis + 1});
  }
  const auto term = [&](std::int64_t tap) {
    const auto column = [&](Expr table) { return without_axes(slice_axis(table, 1, tap, 1), {1}); };
    return terms(column(indices), column(weights));
  };
  Expr sum = term(0);
  for (std::int64_t tap = 1; tap < taps; ++tap) sum = sum + term(tap);
  return sum;
}

Expr interpolated(Expr x, Expr at, const Method& method, const Axis& axis) {
  ir::Builder& builder = x.builder();
  const double factor = narrowing(method, axis);
  const double radius = std::ceil((method.mode == "linear" ? 1 : 2) / factor);
  const Expr centres = with_trailing_axes(at, 1);
  const Expr offsets = cast(iota(builder, 2 * static_cast<std::int64_t>(radius)), DType::f64);
  const Expr taps = floor(centres) + (offsets - (radius - 1));
  Expr weights = weight_at((taps - centres) * factor, method);
  if (method.exclude_outside) {
    const Expr size = size_value(builder, axis.from, DType::f64);
    weights = weights * cast(less_equal(taps.scalar(0), taps) & less(taps, size), DType::f64);
  }
  if (method.exclude_outside || factor < 1)
    weights = weights / reduce(Op::reduce_sum, weights, {1});
  return weighted_sum(x, axis.index, clamped_indices(taps, axis.from), cast(weights, x.dtype()));
}

Expr resized(Expr input, const Method& method, const std::vector<Axis>& axes) {
  const bool blends = method.mode != "nearest";
  const bool rounds = blends && !ir::is_float(input.dtype());
  Expr x = rounds ? cast(input, DType::f64) : blends ? widened(input) : input;
  std::optional<Expr> outside;
  for (const Axis& axis : axes) {
    const bool whole = axis.roi_start == 0 && axis.roi_end == 1;
    if (axis.to == axis.from && axis.scale.value_or(1) == 1 && whole) continue;
    const Expr at = coordinates(x.builder(), method, axis);
    x = blends ? interpolated(x, at, method, axis)
               : gather(x, clamped_indices(nearest(at, method, axis), axis.from), axis.index);
    if (whole) continue;
    const Expr last = size_value(x.builder(), axis.from - 1, DType::f64);
    const Expr missed =
        with_trailing_axes(less(at, at.scalar(0)) | less(last, at), x.rank() - axis.index - 1);
    outside = outside ? *outside | missed : missed;
  }
  if (outside) x = select(*outside, x.scalar(method.outside_value), x);
  return cast(rounds ? make(Op::round, {x}) : x, input.dtype());
}

std::vector<Axis> by_scales(Expr x, const Integers& indices, const std::vector<double>& scales) {
  if (scales.size() != indices.size()) reject("'scales' must have ", indices.size(), " entries");
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const Dim from = x.size(indices[i]);
    axes.push_back({static_cast<int>(indices[i]), from, scaled_size(from, scales[i]), scales[i]});
  }
  return axes;
}

std::vector<Axis> by_sizes(Expr x, const Integers& indices, const Shape& sizes) {
  if (sizes.size() != indices.size()) reject("'sizes' must have ", indices.size(), " entries");
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    axes.push_back({static_cast<int>(indices[i]), x.size(indices[i]), sizes[i]});
  }
  return axes;
}

/// Gives all axes the smallest or the largest of their scales.
void keep_aspect_ratio(std::vector<Axis>& axes, bool smallest) {
  std::vector<double> scales;
  for (const Axis& axis : axes) {
    scales.push_back(static_cast<double>(axis.to.constant()) /
                     static_cast<double>(axis.from.constant()));
    if (!(scales.back() >= 0x1p-20 && scales.back() <= 0x1p20)) reject("a size is out of range");
  }
  for (Axis& axis : axes) {
    axis.scale = smallest ? std::ranges::min(scales) : std::ranges::max(scales);
    axis.to = std::llround(*axis.scale * static_cast<double>(axis.from.constant()));
  }
}

/// Upsample, and Resize in opset 10.
Expr upsample(Operation& op) {
  op.needs_opset(7);
  const Expr x = op.input(0);
  const auto scales = op.opset() < 9 ? op.reals("scales") : op.reals_input(1, "scales");
  const Method method{.mode = op.choice("mode", {"nearest", "linear"})};
  return resized(x, method, by_scales(x, axis_range(0, x.rank()), scales));
}

Expr resize(Operation& op) {
  if (op.opset() < 11) return upsample(op);
  const Expr x = op.input(0);
  const Method method{
      .mode = op.choice("mode", {"nearest", "linear", "cubic"}),
      .transform =
          op.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric",
                     "align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding =
          op.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_a = op.real("cubic_coeff_a", -0.75),
      .outside_value = op.real("extrapolation_value", 0),
      .exclude_outside = op.flag("exclude_outside"),
      .antialias = op.flag("antialias")};
  const Integers indices = checked_axes(op.integers("axes", axis_range(0, x.rank())), x.rank());
  // An input that is not used may be an empty tensor instead of missing.
  const auto given = [&](std::size_t i) {
    return op.has_input(i) && ir::product(op.input(i).shape()) != 0;
  };
  const bool has_scales = given(2);
  if (has_scales == given(3)) reject("it needs either 'scales' or 'sizes'");
  std::vector<Axis> axes = has_scales ? by_scales(x, indices, op.reals_input(2, "scales"))
                                      : by_sizes(x, indices, op.sizes_input(3, "sizes"));
  const auto policy =
      op.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!has_scales && (method.antialias || policy != "stretch")) {
    // The number of taps, or the common scale, must be known.
    for (Axis& axis : axes) {
      if (axis.from == axis.to && policy == "stretch") continue;
      axis.from = op.fixed(axis.from);
      axis.to = op.fixed(axis.to);
    }
  }
  if (policy != "stretch" && !has_scales) keep_aspect_ratio(axes, policy == "not_larger");

  op.ignore_input(1);
  if (method.transform == "tf_crop_and_resize") {
    const std::vector<double> roi = op.reals_input(1, "roi");
    if (roi.size() != 2 * axes.size()) reject("'roi' must have ", 2 * axes.size(), " entries");
    for (std::size_t i = 0; i < axes.size(); ++i) {
      axes[i].roi_start = roi[i];
      axes[i].roi_end = roi[i + axes.size()];
    }
  }
  return resized(x, method, axes);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Resize", resize},
    {"Upsample", upsample},
});

}  // namespace

Family resize_operators() { return kOperators; }

}  // namespace plait::onnx
