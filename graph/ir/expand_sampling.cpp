// The composites that read an image at computed points. Each is a weighted sum of gathered pixels.
#include <optional>

#include "graph/ir/expansions.h"

namespace plait::ir::expr {
namespace {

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

/// For x: [N, C, spatial...], the sum [points..., C] of the weighted pixels of each combination of
/// the axes' taps. `images` holds the index into N of each point.
Expr blend(Expr x, Expr images, const std::vector<Taps>& axes) {
  Taps taps{{images, std::nullopt}};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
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
  for (std::size_t i = 1; i < taps.size(); ++i) result = result + term(taps[i]);
  return result;
}

/// Mirrors about the centres of the outer pixels with `aligned`, and else about their edges.
Expr reflected(Expr index, const Dim& size, bool aligned) {
  const Expr period = size_value(index.builder(), aligned ? size * 2 - 2 : size * 2);
  const Expr phase = make(Op::rem, {make(Op::rem, {index, period}) + period, period});
  return min(phase, period - phase - (aligned ? 0 : 1));
}

/// `indices` and `weights` have a row of taps for each position along `axis` of the result.
Expr weighted_sum(Expr x, int axis, Expr indices, Expr weights) {
  const auto terms = [&](Expr at, Expr table) {
    const Expr factors = with_trailing_axes(table, x.rank() - axis - 1);
    const Expr zero = x.scalar(0);
    return select(equal(factors, zero), zero, gather(x, at, axis) * factors);
  };
  // A few taps are added one by one, which fuses into a single pass.
  constexpr std::int64_t kFewTaps = 4;
  const Dim taps = indices.size(1);
  if (!taps.is_constant() || taps.constant() > kFewTaps || taps == 0) {
    return without_axes(reduce(Op::reduce_sum, terms(indices, weights), {axis + 1}), {axis + 1});
  }
  const auto term = [&](std::int64_t tap) {
    const auto column = [&](Expr table) { return without_axes(slice_axis(table, 1, tap, 1), {1}); };
    return terms(column(indices), column(weights));
  };
  Expr sum = term(0);
  for (std::int64_t tap = 1; tap < taps.constant(); ++tap) sum = sum + term(tap);
  return sum;
}

}  // namespace

Expr expand_resample(const std::vector<Expr>& operands, const Attrs& attrs) {
  const DType dtype = operands[0].dtype();
  const bool blends = attrs.flag("blends");
  Expr x = blends ? cast(operands[0], operands[2].dtype()) : operands[0];
  auto table = operands.begin() + 1;
  for (const std::int64_t number : attrs.integers("axes")) {
    const auto axis = static_cast<int>(number);
    const Expr indices = clamped(*table++, 0, x.size(axis) - 1);
    x = blends ? weighted_sum(x, axis, indices, *table++) : gather(x, indices, axis);
  }
  return cast(x.dtype() == dtype ? x : make(Op::round, {x}), dtype);
}

Expr expand_grid_sample(Expr x, Expr points, const Attrs& attrs) {
  const std::string& mode = attrs.text("mode");
  const std::string& padding = attrs.text("padding");
  const bool aligned = attrs.flag("aligned");
  const int count = x.rank() - 2;
  std::vector<Taps> axes;
  for (int axis = 0; axis < count; ++axis) {
    const Dim size = x.size(2 + axis);
    Expr at = without_axes(slice_axis(points, 2, count - 1 - axis, 1), {2});
    if (!attrs.flag("in_pixels")) {
      const Expr length = size_value(x.builder(), size, at.dtype());
      at = aligned ? (at + 1) * 0.5 * (length - 1) : ((at + 1) * length - 1) * 0.5;
    }
    // Further out, every tap reads the same; and an infinity would make the weights NaN.
    if (padding != "reflection") at = clamped(at, -3, size + 2);
    Taps taps = mode == "nearest"  ? Taps{{make(Op::round, {at}), {}}}
                : mode == "linear" ? linear_taps(at)
                                   : cubic_taps(at);
    for (Tap& tap : taps) {
      if (padding == "border") tap.index = clamped(tap.index, 0, size - 1);
      if (padding == "reflection")
        tap.index = reflected(cast(tap.index, DType::i64), size, aligned);
    }
    axes.push_back(padding == "zeros" ? within_border(taps, size) : taps);
  }
  const Expr images = iota(x.builder(), x.size(0), 1);
  return move_axis(blend(padding == "zeros" ? bordered(x) : x, images, axes), 2, 1);
}

}  // namespace plait::ir::expr
