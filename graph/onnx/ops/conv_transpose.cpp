// The outputs of a ConvTranspose that lie a stride apart, a phase, are a plain convolution by some
// of its taps. Phases with as many taps share one, whose channels are then interleaved and cropped.
// No window is filled up with zeros, since NaN or infinity would spread through them.
#include "graph/onnx/ops/conv_transpose.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/onnx/ops/sliding.h"

namespace plait::onnx {
namespace {

/// Adjacent phases along one axis. The first has the taps from `first_tap` on, a period apart, and
/// the next those that follow each of them.
struct Phases {
  std::int64_t count = 1;
  std::int64_t first_tap = 0;
  /// In each phase. Outputs that no tap reaches hold only the bias.
  Dim taps = 0;
  /// How many strides into the output the first tap of the first input falls.
  Dim shift = 0;
};

struct Axis {
  std::vector<Phases> phases;
  std::int64_t period = 1;
  /// Of each phase's convolution.
  std::int64_t dilation = 1;
  /// The outputs of each phase that are computed: `length` from `first` on.
  Dim first;
  Dim length;

  /// The output of a phase that is the first to use all its taps.
  Dim overlap(const Phases& some) const { return some.shift + (some.taps - 1) * dilation; }
};

Axis divide_into_phases(Operation& op, const Dim& window, std::int64_t stride,
                        std::int64_t dilation) {
  const std::int64_t common = std::gcd(stride, dilation);
  Axis axis{.period = stride / common, .dilation = dilation / common};
  if (axis.period == 1) {
    axis.phases.push_back({.taps = window});
    if (stride > 1) axis.phases.push_back({.count = stride - 1});
    return axis;
  }
  const std::int64_t taps = op.fixed(window);
  constexpr std::int64_t kMostPhases = 1 << 16;
  if (std::min(taps, axis.period) > kMostPhases) refuse("a window and a stride over ", kMostPhases);
  std::map<std::int64_t, Phases> reached;
  for (std::int64_t tap = 0; tap < std::min(taps, axis.period); ++tap) {
    const std::int64_t place = (Dim(tap) * dilation).constant();
    reached[place % stride] = {1, tap, (taps - tap - 1) / axis.period + 1, place / stride};
  }
  std::int64_t next = 0;
  for (const auto& [phase, own] : reached) {
    if (phase > next) axis.phases.push_back({.count = phase - next});
    next = phase + 1;
    Phases* last = axis.phases.empty() ? nullptr : &axis.phases.back();
    if (last != nullptr && last->taps == own.taps && last->shift == own.shift &&
        last->first_tap + last->count == own.first_tap) {
      ++last->count;
    } else {
      axis.phases.push_back(own);
    }
  }
  if (next < stride) axis.phases.push_back({.count = stride - next});
  return axis;
}

/// [in, out / groups, window...] as [group, in, out / groups, (tap, first tap)...].
Expr dealt_to_phases(Expr weights, const Dim& groups, const std::vector<Axis>& axes) {
  Shape missing{0, 0};
  Shape dealt{groups, ir::floor_div(weights.size(0), groups), weights.size(1)};
  for (int i = 0; i < std::ssize(axes); ++i) {
    const Dim most = ir::ceil_div(weights.size(2 + i), axes[i].period);
    missing.push_back(most * axes[i].period - weights.size(2 + i));
    dealt.insert(dealt.end(), {most, axes[i].period});
  }
  return reshape(pad(weights, Shape(missing.size(), 0), missing, "constant", weights.scalar(0)),
                 dealt);
}

/// The mirrored taps of the chosen phases, with the filters in the order [group, phase..., out /
/// groups].
Expr phase_weights(Expr dealt, const std::vector<Phases>& chosen) {
  const auto count = static_cast<int>(chosen.size());
  Dim filters = dealt.size(0) * dealt.size(2);
  Shape taps;
  Shape starts(3, 0);
  Shape kept = dealt.shape(0, 3);
  Integers perm{0};
  for (int i = 0; i < count; ++i) {
    starts.insert(starts.end(), {0, chosen[i].first_tap});
    kept.insert(kept.end(), {chosen[i].taps, chosen[i].count});
    taps.push_back(chosen[i].taps);
    filters = filters * chosen[i].count;
    perm.push_back(4 + 2 * i);
  }
  perm.insert(perm.end(), {2, 1});
  for (int i = 0; i < count; ++i) perm.push_back(3 + 2 * i);
  const Expr own = slice(dealt, starts, Integers(kept.size(), 1), kept);
  const Expr rows = reshape(transpose(own, perm), {filters, dealt.size(1), ir::product(taps)});
  return reshape(reversed(rows, 2), joined({filters, dealt.size(1)}, taps));
}

/// The outputs of some phases of each axis, as [N, group, phase..., out / groups, spatial...].
Expr convolve_phases(Operation& op, Expr dealt, const std::vector<Axis>& axes,
                     const std::vector<Phases>& chosen) {
  const Expr x = op.input(0);
  const Dim groups = dealt.size(0);
  const Dim filters = dealt.size(2);
  Shape channels{groups};
  Shape lengths;
  Shape dilations;
  Shape before;
  Shape after;
  for (int i = 0; i < std::ssize(axes); ++i) {
    channels.emplace_back(chosen[i].count);
    lengths.push_back(axes[i].length);
    dilations.emplace_back(axes[i].dilation);
    before.push_back(axes[i].overlap(chosen[i]) - axes[i].first);
    after.push_back(axes[i].first + axes[i].length - chosen[i].shift - x.size(2 + i));
  }
  channels.push_back(filters);
  const Shape shape = joined(joined({x.size(0)}, channels), lengths);
  const Shape ones(axes.size(), 1);
  const Expr bias = op.has_input(2)
                        ? reshape(op.input(2), joined(joined({groups}, ones), {filters}))
                        : x.scalar(0);
  if (std::ranges::any_of(chosen, [](const Phases& some) { return some.taps == 0; })) {
    return broadcast(with_trailing_axes(bias, std::ssize(axes)), shape);
  }
  std::vector<Expr> operands{x, phase_weights(dealt, chosen)};
  if (op.has_input(2))
    operands.push_back(reshape(broadcast(bias, channels), {ir::product(channels)}));
  return reshape(make(Op::conv, operands,
                      {{"strides", ones},
                       {"dilations", dilations},
                       {"pads_before", before},
                       {"pads_after", after},
                       {"groups", groups}}),
                 shape);
}

/// The same for all phases of the axes after those in `chosen`.
Expr all_phases(Operation& op, Expr dealt, const std::vector<Axis>& axes,
                std::vector<Phases>& chosen) {
  const auto axis = static_cast<int>(chosen.size());
  if (axis == std::ssize(axes)) return convolve_phases(op, dealt, axes, chosen);
  std::vector<Expr> parts;
  for (const Phases& some : axes[axis].phases) {
    chosen.push_back(some);
    parts.push_back(all_phases(op, dealt, axes, chosen));
    chosen.pop_back();
  }
  return concat(parts, 2 + axis);
}

/// Moves the phases of `all_phases`' result into its spatial axes.
Expr interleaved(Expr y, int count) {
  Integers perm{0, 1, 2 + count};
  Shape shape{y.size(0), y.size(1) * y.size(2 + count)};
  for (int i = 0; i < count; ++i) {
    perm.insert(perm.end(), {3 + count + i, 2 + i});
    shape.push_back(y.size(3 + count + i) * y.size(2 + i));
  }
  return reshape(transpose(y, perm), shape);
}

}  // namespace

Expr conv_transpose(Operation& op) {
  Sliding s = sliding_of_weights(op, op.input(0), op.input(1));
  const std::size_t count = s.input.size();
  const Shape extra = list_attribute(op, "output_padding", count, 0);
  const Integers wanted = op.integers("output_shape", Integers());
  if (!wanted.empty() && wanted.size() != count && wanted.size() != count + 2) {
    reject("'output_shape' must have ", count, " entries");
  }
  const Dim groups = op.integer("group", 1);
  if (groups.constant() < 1) reject("'group' must be positive");
  std::vector<Axis> axes;
  Shape starts;
  Shape sizes;
  std::size_t parts = 1;
  for (std::size_t i = 0; i < count; ++i) {
    const Dim& stride = s.strides[i];
    const Dim full = (s.input[i] - 1) * stride + s.reach(i) + extra[i];
    if (!wanted.empty()) {
      s.share(i, full - wanted[wanted.size() - count + i]);
    } else if (s.keeps_size()) {
      s.share(i, full - s.input[i] * stride);
    }
    Axis& axis = axes.emplace_back(
        divide_into_phases(op, s.window[i], stride.constant(), s.dilations[i].constant()));
    constexpr std::size_t kMostParts = 4096;
    parts *= axis.phases.size();
    if (parts > kMostParts) refuse("a dilated window with over ", kMostParts, " phases");
    // A convolution's padding is never negative, so some outputs may be computed only to be cut.
    axis.first = ir::floor_div(s.before[i], stride);
    Dim beyond = ir::ceil_div(s.reach(i) + extra[i] - s.after[i], stride) - 1;
    for (const Phases& some : axis.phases) {
      if (some.taps == 0) continue;
      axis.first = ir::min(axis.first, axis.overlap(some));
      beyond = ir::max(beyond, some.shift);
    }
    axis.length = s.input[i] + beyond - axis.first;
    starts.push_back(s.before[i] - axis.first * stride);
    sizes.push_back(full - s.before[i] - s.after[i]);
  }
  std::vector<Phases> chosen;
  const Expr dealt = dealt_to_phases(op.input(1), groups, axes);
  const Expr y = interleaved(all_phases(op, dealt, axes, chosen), static_cast<int>(count));
  return slice(y, joined({0, 0}, starts), Integers(count + 2, 1), joined(y.shape(0, 2), sizes));
}

}  // namespace plait::onnx
