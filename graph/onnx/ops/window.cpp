// Convolutions and pools.
#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/products.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Shape list_attribute(Operation& op, std::string_view name, std::size_t length, std::int64_t least) {
  Integers values = op.integers(name, Integers());
  if (values.empty()) values.assign(length, least);
  if (values.size() != length) reject("'", name, "' must have ", length, " entries");
  for (const std::int64_t value : values) {
    if (value < least) reject("'", name, "' has ", value, ", but must be at least ", least);
  }
  return {values.begin(), values.end()};
}

/// How a window moves over the spatial axes.
struct Sliding {
  Sliding(Operation& op, Expr x, Shape sizes)
      : input(x.shape_from(2)),
        window(std::move(sizes)),
        strides(list_attribute(op, "strides", input.size(), 1)),
        dilations(list_attribute(op, "dilations", input.size(), 1)),
        auto_pad(op.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    if (window.size() != input.size()) {
      reject("its window has ", window.size(), " axes, but its input has ", input.size(),
             " after the channels");
    }
    Shape pads = list_attribute(op, "pads", 2 * input.size(), 0);
    if (auto_pad == "VALID") pads.assign(pads.size(), 0);
    before.assign(pads.begin(), pads.begin() + std::ssize(input));
    after.assign(pads.begin() + std::ssize(input), pads.end());
  }

  bool keeps_size() const { return auto_pad.starts_with("SAME"); }
  Dim reach(std::size_t axis) const { return (window[axis] - 1) * dilations[axis] + 1; }

  /// Divides the padding of an axis between its ends. What is negative goes to the far end.
  void share(std::size_t axis, const Dim& total) {
    before[axis] = ir::floor_div(ir::max(total, 0) + (auto_pad == "SAME_UPPER" ? 0 : 1), 2);
    after[axis] = total - before[axis];
  }

  /// The padding with which an axis has `count` windows.
  Dim padding_for(std::size_t axis, const Dim& count) const {
    return ir::max((count - 1) * strides[axis] + reach(axis) - input[axis], 0);
  }

  void apply_auto_pad() {
    for (std::size_t axis = 0; keeps_size() && axis < input.size(); ++axis) {
      share(axis, padding_for(axis, ir::ceil_div(input[axis], strides[axis])));
    }
  }

  ir::Attrs attrs() const {
    return {{"strides", strides},
            {"dilations", dilations},
            {"pads_before", before},
            {"pads_after", after}};
  }

  Shape input;
  Shape window;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  std::string_view auto_pad;
};

Sliding sliding_of_weights(Operation& op, Expr x, Expr weights) {
  Sliding sliding(op, x, weights.shape_from(2));
  if (op.has("kernel_shape")) {
    const Shape declared = list_attribute(op, "kernel_shape", sliding.window.size(), 1);
    for (std::size_t i = 0; i < declared.size(); ++i) {
      op.require(sliding.window[i], ir::Relation::equal, declared[i]);
    }
  }
  return sliding;
}

Expr convolve(Operation& op, const std::vector<Expr>& operands, const Sliding& sliding) {
  ir::Attrs attrs = sliding.attrs();
  attrs.set({"groups", op.integer("group", 1)});
  return make(Op::conv, operands, attrs);
}

Expr conv(Operation& op) {
  const Expr x = op.input(0);
  const Expr weights = op.input(1);
  Sliding sliding = sliding_of_weights(op, x, weights);
  sliding.apply_auto_pad();
  if (!op.has_input(2)) return convolve(op, {x, weights}, sliding);
  return convolve(op, {x, weights, op.input(2)}, sliding);
}

/// Puts `stride - 1` zeros after each element along an axis.
Expr spread(Expr x, int axis, const Dim& stride) {
  if (stride == 1) return x;
  const Expr split = reshape(x, joined(joined(x.shape(0, axis + 1), {1}), x.shape_from(axis + 1)));
  const Shape none(split.rank(), 0);
  Shape after = none;
  after[axis + 1] = stride - 1;
  Shape shape = x.shape();
  shape[axis] = shape[axis] * stride;
  return reshape(pad(split, none, after, "constant", x.scalar(0)), shape);
}

/// Deals the taps of [in, out / groups, window...] to the phases of the strides, and mirrors them.
/// The filters of the result are in the order [group, phase..., out / groups].
Expr phase_weights(Expr weights, const Dim& groups, const Shape& strides) {
  const auto count = static_cast<int>(strides.size());
  const Dim in = ir::floor_div(weights.size(0), groups);
  Shape taps;
  Shape dealt{groups, in, weights.size(1)};
  Shape missing{0, 0};
  Integers perm{0};
  for (int i = 0; i < count; ++i) {
    taps.push_back(ir::ceil_div(weights.size(2 + i), strides[i]));
    missing.push_back(taps[i] * strides[i] - weights.size(2 + i));
    dealt.insert(dealt.end(), {taps[i], strides[i]});
    perm.push_back(4 + 2 * i);
  }
  perm.insert(perm.end(), {2, 1});
  for (int i = 0; i < count; ++i) perm.push_back(3 + 2 * i);
  const Dim filters = groups * ir::product(strides) * weights.size(1);
  const Expr whole = pad(weights, Shape(count + 2, 0), missing, "constant", weights.scalar(0));
  const Expr rows =
      reshape(transpose(reshape(whole, dealt), perm), {filters, in, ir::product(taps)});
  return reshape(reversed(rows, 2), joined({filters, in}, taps));
}

/// Moves the phases from the channels of `y`, ordered as by `phase_weights`, into its spatial axes.
Expr interleave_phases(Expr y, const Dim& groups, const Dim& filters, const Shape& strides) {
  const auto count = static_cast<int>(strides.size());
  const Shape dealt =
      joined(joined(joined({y.size(0), groups}, strides), {filters}), y.shape_from(2));
  Integers perm{0, 1, 2 + count};
  Shape shape{y.size(0), groups * filters};
  for (int i = 0; i < count; ++i) {
    perm.insert(perm.end(), {3 + count + i, 2 + i});
    shape.push_back(y.size(2 + i) * strides[i]);
  }
  return reshape(transpose(reshape(y, dealt), perm), shape);
}

/// The outputs that lie a stride apart, a phase, are a plain convolution by every stride-th tap. So
/// it is one convolution for all phases, whose channels are then interleaved and cropped.
Expr conv_transpose(Operation& op) {
  const Expr x = op.input(0);
  Expr weights = op.input(1);
  Sliding s = sliding_of_weights(op, x, weights);
  const std::size_t count = s.input.size();
  const Shape extra = list_attribute(op, "output_padding", count, 0);
  const Integers wanted = op.integers("output_shape", Integers());
  if (!wanted.empty() && wanted.size() != count && wanted.size() != count + 2) {
    reject("'output_shape' must have ", count, " entries");
  }
  const Dim groups = op.integer("group", 1);
  if (groups.constant() < 1) reject("'group' must be positive");
  const Shape strides = s.strides;
  Shape starts;
  Shape sizes;
  for (std::size_t i = 0; i < count; ++i) {
    const Dim full = (s.input[i] - 1) * strides[i] + s.reach(i) + extra[i];
    if (!wanted.empty()) {
      s.share(i, full - wanted[wanted.size() - count + i]);
    } else if (s.keeps_size()) {
      s.share(i, full - s.input[i] * strides[i]);
    }
    const Dim overlap = ir::ceil_div(s.reach(i), strides[i]) - 1;
    const Dim skipped = ir::min(ir::floor_div(s.before[i], strides[i]), overlap);
    starts.push_back(s.before[i] - skipped * strides[i]);
    sizes.push_back(full - s.before[i] - s.after[i]);
    s.before[i] = overlap - skipped;
    s.after[i] = ir::max(ir::ceil_div(s.reach(i) + extra[i] - s.after[i], strides[i]) - 1, 0);
    if (strides[i] == 1) continue;
    const int axis = static_cast<int>(i) + 2;
    weights = slice_axis(spread(weights, axis, s.dilations[i]), axis, 0, s.reach(i));
    s.strides[i] = 1;
    s.dilations[i] = 1;
  }
  const Dim filters = weights.size(1);
  std::vector<Expr> operands{x, phase_weights(weights, groups, strides)};
  if (op.has_input(2)) {
    const Shape dealt{groups, ir::product(strides), filters};
    const Expr bias = broadcast(reshape(op.input(2), {groups, 1, filters}), dealt);
    operands.push_back(reshape(bias, {ir::product(dealt)}));
  }
  Expr y = interleave_phases(convolve(op, operands, s), groups, filters, strides);
  for (std::size_t i = 0; i < count; ++i) {
    y = slice_axis(y, static_cast<int>(i) + 2, starts[i], sizes[i]);
  }
  return y;
}

Sliding sliding_of_pool(Operation& op, Expr x) {
  const Integers window = op.integers("kernel_shape");
  Sliding sliding(op, x, {window.begin(), window.end()});
  sliding.apply_auto_pad();
  return sliding;
}

ir::Attrs pool_attrs(Operation& op, const Sliding& sliding) {
  ir::Attrs attrs = sliding.attrs();
  attrs.set({"window", sliding.window});
  // With auto_pad, the number of windows is the same in either mode.
  const bool automatic = sliding.keeps_size() || sliding.auto_pad == "VALID";
  if (op.flag("ceil_mode") && !automatic) attrs.set({"ceil_mode", 1});
  return attrs;
}

Expr max_pool(Operation& op) {
  // It concerns only the output of indices.
  op.ignore("storage_order");
  const Expr x = op.input(0);
  return make(Op::max_pool, {x}, pool_attrs(op, sliding_of_pool(op, x)));
}

Expr average_pool(Operation& op) {
  const Expr x = op.input(0);
  ir::Attrs attrs = pool_attrs(op, sliding_of_pool(op, x));
  if (op.flag("count_include_pad")) attrs.set({"count_pads", 1});
  return make(Op::avg_pool, {x}, attrs);
}

Expr lp_pool(Operation& op, Expr x) {
  const auto p = static_cast<double>(op.integer("p", 2));
  Sliding s = sliding_of_pool(op, x);
  // A sum is a mean times the window's size once every window lies within the padding.
  const Shape counts = make(Op::max_pool, {x}, pool_attrs(op, s)).shape_from(2);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    s.after[i] = ir::max(s.padding_for(i, counts[i]) - s.before[i], s.after[i]);
  }
  ir::Attrs attrs = s.attrs();
  attrs.set({"window", s.window});
  attrs.set({"count_pads", 1});
  const Expr means = make(Op::avg_pool, {pow(abs(x), p)}, attrs);
  return pow(means * size_value(op.builder(), ir::product(s.window), x.dtype()), 1 / p);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", average_pool},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"LpPool", in_wide_type<lp_pool>},
    {"MaxPool", max_pool},
});

}  // namespace

ir::Attrs convolution_attrs(Operation& op, Expr x, Expr weights) {
  Sliding sliding = sliding_of_weights(op, x, weights);
  sliding.apply_auto_pad();
  ir::Attrs attrs = sliding.attrs();
  attrs.set({"groups", op.integer("group", 1)});
  return attrs;
}

Family window_operators() { return kOperators; }

}  // namespace plait::onnx
