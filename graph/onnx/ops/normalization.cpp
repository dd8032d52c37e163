#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using ir::Relation;

Expr standardized(Expr x, std::int64_t axis, double epsilon) {
  return make(Op::layer_norm, {x}, {{"axis", axis}, {"epsilon", epsilon}});
}

Expr mean(Expr x, const Integers& axes) { return reduce(Op::reduce_mean, x, axes); }

/// Whether a scale or a shift has just the axes of `x` from `axis` on, with none to broadcast.
bool spans(Expr factor, Expr x, int axis) {
  if (factor.rank() != x.rank() - axis) return false;
  for (int i = 0; i < factor.rank(); ++i) {
    if (factor.size(i) != x.size(axis + i) && !ir::never_equal(factor.size(i), 1)) return false;
  }
  return true;
}

Expr layer_norm(Operation& op) {
  // Statistics are never computed in less than f32.
  op.ignore("stash_type");
  const Expr x = op.input(0);
  const int axis = checked_axis(op.integer("axis", -1), x.rank());
  const double epsilon = op.real("epsilon", 1e-5);
  if (op.wants(1) || op.wants(2)) {
    const Integers axes = axis_range(axis, x.rank());
    const Expr wide = cast(x, DType::f32);
    const Expr centre = mean(wide, axes);
    op.set_output(1, centre);
    op.set_output(2, 1 / sqrt(mean(pow(wide - centre, 2), axes) + epsilon));
  }
  const Expr scale = op.input(1);
  const Expr shift = op.has_input(2) ? op.input(2) : broadcast(x.scalar(0), scale.shape());
  if (spans(scale, x, axis) && spans(shift, x, axis)) {
    return make(Op::layer_norm, {x, scale, shift}, {{"axis", axis}, {"epsilon", epsilon}});
  }
  const Expr y = standardized(widened(x), axis, epsilon) * widened(scale) + widened(shift);
  return cast(y, x.dtype());
}

Expr rms_norm(Operation& op) {
  op.ignore("stash_type");
  const Expr x = widened(op.input(0));
  const Expr scale = op.input(1);
  const int axis = checked_axis(op.integer("axis", -1), x.rank());
  const ir::Attrs attrs{{"axis", axis}, {"epsilon", op.real("epsilon", 1e-5)}};
  if (scale.dtype() == x.dtype() && spans(scale, x, axis)) {
    return make(Op::rms_norm, {x, scale}, attrs);
  }
  const Expr normal = make(Op::rms_norm, {x}, attrs);
  return cast(normal, scale.dtype()) * scale;
}

Expr mean_variance_norm(Operation& op, Expr x) {
  const bool is_old = op.opset() < 9;
  const Integers usual =
      is_old && op.flag("across_channels") ? Integers{0, 1, 2, 3} : Integers{0, 2, 3};
  Integers axes = checked_axes(op.integers("axes", usual), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  // A large mean is rounded; centring a second time takes that error out.
  const Expr rough = x - mean(x, axes);
  const Expr centred = rough - mean(rough, axes);
  if (is_old && !op.flag("normalize_variance", true)) return centred;
  // Unlike the other normalisations, it adds epsilon to the deviation and not to the variance.
  return centred / (sqrt(mean(centred * centred, axes)) + op.real("epsilon", 1e-9F));
}

/// An input with one element for each index of axis 1 of `x`, shaped to broadcast over it.
Expr per_channel(Operation& op, std::size_t index, Expr x) {
  const Expr values = cast(op.input(index), x.dtype());
  const Dim channels = x.rank() > 1 ? x.size(1) : 1;
  op.require(need::that(values.size(0), Relation::equal, channels, "the number of channels is ",
                        channels, ", and its input ", index, " is for ", values.size(0)));
  return with_trailing_axes(values, x.rank() - 1 - values.rank());
}

bool is_training(Operation& op) {
  if (op.opset() >= 14) return op.flag("training_mode");
  return op.opset() < 7 ? !op.flag("is_test") : op.wants(1) || op.wants(2);
}

Expr batch_norm(Operation& op, Expr x) {
  const double momentum = op.real("momentum", 0.9);
  // Without `spatial` the statistics have more axes, and broadcast just the same.
  const bool spatial = op.flag("spatial", true);
  Expr centre = per_channel(op, 3, x);
  Expr variance = per_channel(op, 4, x);
  if (is_training(op)) {
    Integers axes = spatial ? axis_range(2, x.rank()) : Integers();
    axes.push_back(0);
    const auto track = [&](std::size_t output, Expr old, Expr current) {
      const Expr given = op.input(output + 2);
      op.set_output(output, cast(reshape(old * momentum + current * (1 - momentum), given.shape()),
                                 given.dtype()));
      return current;
    };
    centre = track(1, centre, mean(x, axes));
    x = x - centre;
    variance = track(2, variance, mean(x * x, axes));
    centre = x.scalar(0);
  }
  const Expr factor = per_channel(op, 1, x) / sqrt(variance + op.real("epsilon", 1e-5));
  // The mean comes off first: scaled on its own, a large one would cancel to noise.
  return (x + -centre) * factor + per_channel(op, 2, x);
}

Expr scaled_per_channel(Operation& op, Expr x) {
  const Expr scaled = x * per_channel(op, 1, x);
  return scaled + per_channel(op, 2, x);
}

Expr instance_norm(Operation& op, Expr x) {
  return scaled_per_channel(op, standardized(x, 2, op.real("epsilon", 1e-5)));
}

Expr group_norm(Operation& op, Expr x) {
  op.ignore("stash_type");
  const std::int64_t groups = op.integer("num_groups");
  if (groups < 1) reject("'num_groups' must be positive");
  const Shape grouped =
      joined({x.size(0), groups, ir::floor_div(x.size(1), groups)}, x.shape_from(2));
  const Expr normal = standardized(reshape(x, grouped), 2, op.real("epsilon", 1e-5));
  // Before opset 21 there is one scale for each group.
  if (op.opset() < 21) return reshape(scaled_per_channel(op, normal), x.shape());
  return scaled_per_channel(op, reshape(normal, x.shape()));
}

Expr lp_norm(Operation& op, Expr x) {
  const std::int64_t p = op.integer("p", 2);
  if (p != 1 && p != 2) reject("'p' must be 1 or 2");
  const int axis = checked_axis(op.integer("axis", -1), x.rank());
  const Expr sum = reduce(Op::reduce_sum, p == 1 ? abs(x) : x * x, {axis});
  const Expr zero = x.scalar(0);
  return select(equal(sum, zero), zero, x / (p == 1 ? sum : sqrt(sum)));
}

Expr local_response_norm(Operation& op, Expr x) {
  const Dim size = op.integer("size");
  // A pool along the channels, to which the pixels are channels.
  const Expr squares = reshape(x * x, {x.size(0), x.size(1), ir::product(x.shape_from(2))});
  const Expr means = make(Op::avg_pool, {squares},
                          {{"window", size},
                           {"strides", 1},
                           {"dilations", 1},
                           {"pads_before", ir::floor_div(size - 1, 2)},
                           {"pads_after", ir::floor_div(size, 2)},
                           {"channels_last", 1},
                           {"count_pads", 1}});
  const Expr base = reshape(means, x.shape()) * op.real("alpha", 1e-4) + op.real("bias", 1);
  return x / pow(base, op.real("beta", 0.75));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", in_wide_type<batch_norm>},
    {"GroupNormalization", in_wide_type<group_norm>},
    {"InstanceNormalization", in_wide_type<instance_norm>},
    {"LRN", in_wide_type<local_response_norm>},
    {"LayerNormalization", layer_norm},
    {"LpNormalization", in_wide_type<lp_norm>},
    {"MeanVarianceNormalization", in_wide_type<mean_variance_norm>},
    {"RMSNormalization", rms_norm},
    {"SimplifiedLayerNormalization", rms_norm},
});

}  // namespace

Family normalization_operators() { return kOperators; }

}  // namespace plait::onnx
