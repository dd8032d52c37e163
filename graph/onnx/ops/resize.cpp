// Resizing: the graph computes a table of taps for each axis, in f64, and `resample` applies them.
// The tables fold wherever the sizes and the scales are fixed.
#include <array>
#include <cmath>

#include "graph/onnx/builder/sizes.h"
#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

constexpr double kLargestScale = 0x1p20;
/// An f32 scale whose last 11 bits are 0 is taken as exact, and any other as rounded.
constexpr std::int64_t kExactMultiple = 1 << 11;
/// Covers the sides of real images, whose quotients most odd scales are.
constexpr std::int64_t kLargestDenominator = 8192;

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

/// Two numbers in f64, so that coordinates which are whole or halves come out exactly.
struct Scale {
  Expr numerator;
  Expr denominator;
};

/// The part of an axis that is read, from 0 to 1.
struct Crop {
  Expr start;
  Expr end;
};

struct Axis {
  int index;
  Dim from;
  Dim to;
  /// Without it, the scale is `to / from`.
  std::optional<Scale> scale;
  std::optional<Crop> crop;
};

Expr real(Operation& op, const Dim& size) { return size_value(op.builder(), size, DType::f64); }
Expr element(Expr list, std::int64_t index) { return reshape(slice_axis(list, 0, index, 1), {}); }

Scale scale_of(Operation& op, const Axis& axis) {
  return axis.scale ? *axis.scale : Scale{real(op, axis.to), real(op, axis.from)};
}

bool is_exact(double scale) {
  return static_cast<std::int64_t>(std::ldexp(scale, 23 - std::ilogb(scale))) % kExactMultiple == 0;
}

/// The fraction that an f32 was rounded from: the simplest, such as 1/5 for 0.2 and 3/10 for 0.3.
Scale fraction_meant(Expr scale) {
  const Expr wide = cast(scale, DType::f64);
  const auto known = constant_reals(scale);
  if (known && is_exact(known->front())) return {wide, wide.scalar(1)};
  const auto numerator = [&](Expr denominator) { return make(Op::round, {wide * denominator}); };
  const Expr all = cast(iota(scale.builder(), kLargestDenominator), DType::f64) + 1;
  const Expr fits = equal(cast(numerator(all) / all, DType::f32), scale);
  const Expr none = wide.scalar(kLargestDenominator + 1);
  const Expr least = reshape(reduce(Op::reduce_min, select(fits, all, none), {0}), {});
  const Expr found = less(least, none);
  return {select(found, numerator(least), wide), select(found, least, wide.scalar(1))};
}

/// floor(size * scale). A rounded scale stands for the largest number that rounds to it, so that 10
/// times 0.7 is 7.
Dim scaled_size(const Dim& size, double scale) {
  if (!(scale >= 1 / kLargestScale && scale <= kLargestScale)) {
    reject("the scale ", scale, " is out of range");
  }
  const int shift = 24 - std::ilogb(scale);
  const auto numerator = static_cast<std::int64_t>(std::ldexp(scale, shift));
  return ir::floor_div(size * (numerator + (is_exact(scale) ? 0 : 1)), std::int64_t{1} << shift);
}

/// The same for a scale that the request brings.
Dim scaled_size(Operation& op, const Dim& size, Expr scale) {
  const Expr bits = make(Op::bitcast, {scale}, {{"to", DType::i32}});
  const Expr exact = equal(bits & bits.scalar(kExactMultiple - 1), bits.scalar(0));
  const Expr next = make(Op::bitcast, {select(exact, bits, bits + 1)}, {{"to", DType::f32}});
  const Expr largest = (cast(scale, DType::f64) + cast(next, DType::f64)) * 0.5;
  const Expr valid = less_equal(scale.scalar(1 / kLargestScale), scale) &
                     less_equal(scale, scale.scalar(kLargestScale));
  const Expr result = select(valid, largest * real(op, size), largest.scalar(0));
  const auto listed = [](Expr x) { return reshape(cast(x, DType::i64), {1}); };
  const Shape bound = op.bind_sizes(concat({listed(result), listed(valid)}, 0));
  op.require(need::that(bound[1], ir::Relation::equal, 1, "its scales must be from 2^-20 to 2^20"));
  return bound[0];
}

/// Where in the input each element of the output lies. Multiplying first keeps ties exact.
Expr coordinates(Operation& op, const Method& method, const Axis& axis) {
  const Scale scale = scale_of(op, axis);
  const auto unscaled = [&](Expr x) { return x * scale.denominator / scale.numerator; };
  const Expr x = cast(iota(op.builder(), axis.to), DType::f64);
  const Expr to = real(op, axis.to);
  if (method.transform == "asymmetric") return unscaled(x);
  if (method.transform == "tf_half_pixel_for_nn") {
    // An axis that keeps its size, such as the channels, must not shift.
    return select(equal(scale.numerator, scale.denominator), x, unscaled(x + 0.5));
  }
  if (method.transform == "half_pixel_symmetric") {
    return unscaled(x + 0.5 - to * 0.5) + real(op, axis.from - 1) * 0.5;
  }
  const Expr centred = unscaled(x + 0.5) - 0.5;
  if (method.transform == "half_pixel") return centred;
  const Expr several = less(x.scalar(1), to);
  if (method.transform == "pytorch_half_pixel") return select(several, centred, x.scalar(0));
  const Expr last = real(op, axis.from - 1);
  const Expr aligned = x * last / real(op, ir::max(axis.to - 1, 1));
  if (method.transform == "align_corners") return aligned;
  const Expr whole = select(several, aligned, last * 0.5);
  return axis.crop ? whole * (axis.crop->end - axis.crop->start) + last * axis.crop->start : whole;
}

Expr nearest(Expr at, const Method& method, const Scale& scale) {
  if (method.rounding == "round_prefer_floor") return make(Op::ceil, {at - 0.5});
  if (method.rounding == "round_prefer_ceil") return floor(at + 0.5);
  if (method.rounding == "floor") return floor(at);
  const Expr up = make(Op::ceil, {at});
  return method.rounding == "ceil"
             ? up
             : select(less(scale.numerator, scale.denominator), up, floor(at));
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

/// How many taps the filter has on each side. Antialiasing widens it when it shrinks.
Dim radius_of(Operation& op, const Method& method, const Axis& axis) {
  const std::int64_t support = method.mode == "linear" ? 1 : 2;
  if (!method.antialias) return support;
  if (!axis.scale) return ir::max(ir::ceil_div(axis.from * support, ir::max(axis.to, 1)), support);
  const Expr stretch = axis.scale->denominator / axis.scale->numerator;
  const Expr radius =
      make(Op::ceil, {max(stretch, stretch.scalar(1)) * static_cast<double>(support)});
  return op.bind_sizes(cast(radius, DType::i64))[0];
}

/// The indices and the weights, each with a row of taps for each position in `at`.
std::array<Expr, 2> filter(Operation& op, Expr at, const Method& method, const Axis& axis) {
  const Dim radius = radius_of(op, method, axis);
  const Expr centres = with_trailing_axes(at, 1);
  const Expr offsets = cast(iota(op.builder(), radius * 2), DType::f64) - real(op, radius - 1);
  const Expr taps = floor(centres) + offsets;
  Expr distances = taps - centres;
  if (method.antialias) {
    const Scale scale = scale_of(op, axis);
    distances = distances * min(scale.numerator, scale.denominator) / scale.denominator;
  }
  Expr weights = weight_at(distances, method);
  if (method.exclude_outside) {
    const Expr inside = less_equal(taps.scalar(0), taps) & less(taps, real(op, axis.from));
    weights = weights * cast(inside, DType::f64);
  }
  if (method.exclude_outside || method.antialias) {
    weights = weights / reduce(Op::reduce_sum, weights, {1});
  }
  return {cast(taps, DType::i64), weights};
}

Expr resized(Operation& op, Expr input, const Method& method, const std::vector<Axis>& axes) {
  const bool blends = method.mode != "nearest";
  Expr x = blends ? widened(input) : input;
  std::vector<Expr> operands{x};
  Integers changed;
  std::optional<Expr> outside;
  for (const Axis& axis : axes) {
    if (axis.to == axis.from && !axis.scale && !axis.crop) continue;
    changed.push_back(axis.index);
    const Expr at = coordinates(op, method, axis);
    if (blends) {
      const auto [indices, weights] = filter(op, at, method, axis);
      operands.insert(operands.end(),
                      {indices, ir::is_float(x.dtype()) ? cast(weights, x.dtype()) : weights});
    } else {
      operands.push_back(cast(nearest(at, method, scale_of(op, axis)), DType::i64));
    }
    if (!axis.crop) continue;
    const Expr beyond = less(at, at.scalar(0)) | less(real(op, axis.from - 1), at);
    const Expr missed = with_trailing_axes(beyond, x.rank() - axis.index - 1);
    outside = outside ? *outside | missed : missed;
  }
  if (changed.empty()) return input;
  x = make(Op::resample, operands, {{"axes", changed}, {"blends", blends}});
  if (outside) {
    const double fill = method.outside_value;
    x = select(*outside, x.scalar(blends && !ir::is_float(x.dtype()) ? std::nearbyint(fill) : fill),
               x);
  }
  return cast(x, input.dtype());
}

/// A list of `count` reals.
Expr list_input(Operation& op, Expr list, std::int64_t count, std::string_view role) {
  const Dim length = ir::product(list.shape());
  if (ir::never_equal(length, count)) reject("'", role, "' must have ", count, " entries");
  op.require(need::equal(base::str("the length of '", role, "'"), length, count));
  return reshape(list, {count});
}

std::vector<Axis> by_scales(Operation& op, Expr x, const Integers& indices, Expr given) {
  const Expr scales = cast(list_input(op, given, std::ssize(indices), "scales"), DType::f32);
  const auto known = constant_reals(scales);
  // Which axes stay is worth a compilation: the batch and the channels then keep their sizes.
  const auto stays = constant_reals(
      op.body().constant_value(equal(scales, scales.scalar(1)), "the set of axes in 'scales'"));
  std::vector<Axis> axes;
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    const Dim from = x.size(indices[i]);
    Axis& axis = axes.emplace_back(Axis{static_cast<int>(indices[i]), from, from});
    if ((*stays)[i] != 0) continue;
    const Expr scale = element(scales, i);
    axis.to = known ? scaled_size(from, (*known)[i]) : scaled_size(op, from, scale);
    axis.scale = fraction_meant(scale);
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
void keep_aspect_ratio(Operation& op, std::vector<Axis>& axes, bool smallest) {
  std::optional<Scale> common;
  for (const Axis& axis : axes) {
    op.require(need::that(1, ir::Relation::at_most, ir::min(axis.from, axis.to),
                          "cannot keep the aspect ratio from size ", axis.from, " to ", axis.to,
                          ": both must be at least 1"));
    const Scale own = scale_of(op, axis);
    const Scale other = common.value_or(own);
    const Expr is_less = less(own.numerator * other.denominator, other.numerator * own.denominator);
    const Expr wins = smallest ? is_less : ~is_less;
    common = {select(wins, own.numerator, other.numerator),
              select(wins, own.denominator, other.denominator)};
  }
  for (Axis& axis : axes) {
    const Expr size = real(op, axis.from) * common->numerator / common->denominator;
    axis.scale = common;
    axis.to = op.bind_sizes(cast(size + 0.5, DType::i64))[0];
  }
}

void set_crops(Operation& op, std::vector<Axis>& axes) {
  const std::int64_t count = std::ssize(axes);
  const Expr roi = cast(list_input(op, op.input(1), 2 * count, "roi"), DType::f64);
  const auto known = constant_reals(roi);
  for (std::int64_t i = 0; i < count; ++i) {
    if (known && (*known)[i] == 0 && (*known)[count + i] == 1) continue;
    axes[i].crop = {element(roi, i), element(roi, count + i)};
  }
}

/// Upsample, and Resize in opset 10.
Expr upsample(Operation& op) {
  op.needs_opset(7);
  const Expr x = op.input(0);
  const Expr scales = op.opset() < 9 ? real_list(op.builder(), op.reals("scales")) : op.input(1);
  const Method method{.mode = op.choice("mode", {"nearest", "linear"})};
  return resized(op, x, method, by_scales(op, x, axis_range(0, x.rank()), scales));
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
  std::vector<Axis> axes = has_scales ? by_scales(op, x, indices, op.input(2))
                                      : by_sizes(x, indices, op.sizes_input(3, "sizes"));
  const auto policy =
      op.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && !has_scales) keep_aspect_ratio(op, axes, policy == "not_larger");
  op.ignore_input(1);
  if (method.transform == "tf_crop_and_resize") set_crops(op, axes);
  return resized(op, x, method, axes);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Resize", resize},
    {"Upsample", upsample},
});

}  // namespace

Family resize_operators() { return kOperators; }

}  // namespace plait::onnx
