// Convolutions and pools.
#include <array>

#include "graph/onnx/ops/formulas.h"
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

Expr convolve(Operation& op, Expr x, Expr weights, const Sliding& sliding) {
  ir::Attrs attrs = sliding.attrs();
  attrs.set({"groups", op.integer("group", 1)});
  std::vector<Expr> operands{x, weights};
  if (op.has_input(2)) operands.push_back(op.input(2));
  return make(Op::conv, operands, attrs);
}

Expr conv(Operation& op) {
  const Expr x = op.input(0);
  const Expr weights = op.input(1);
  Sliding sliding = sliding_of_weights(op, x, weights);
  sliding.apply_auto_pad();
  return convolve(op, x, weights, sliding);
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

/// [in, out / groups, window...] as the [out, in / groups, window...] of the mirrored convolution.
Expr mirrored(Expr weights, const Dim& groups) {
  const Shape window = weights.shape_from(2);
  const Dim in = ir::floor_div(weights.size(0), groups);
  const Dim out = weights.size(1);
  const Expr grouped = reshape(weights, {groups, in, out, ir::product(window)});
  return reshape(reversed(transpose(grouped, {0, 2, 1, 3}), 3), joined({groups * out, in}, window));
}

/// A plain convolution, with the mirrored weights, over the input spread out by the strides.
Expr conv_transpose(Operation& op) {
  Expr x = op.input(0);
  const Expr weights = op.input(1);
  Sliding s = sliding_of_weights(op, x, weights);
  const std::size_t count = s.input.size();
  const Shape extra = list_attribute(op, "output_padding", count, 0);
  const Integers wanted = op.integers("output_shape", Integers());
  if (!wanted.empty() && wanted.size() != count && wanted.size() != count + 2) {
    reject("'output_shape' must have ", count, " entries");
  }
  Shape crop_before(x.rank(), 0);
  Shape crop_after(x.rank(), 0);
  for (std::size_t i = 0; i < count; ++i) {
    const Dim full = (s.input[i] - 1) * s.strides[i] + s.reach(i) + extra[i];
    if (!wanted.empty()) {
      s.share(i, full - wanted[wanted.size() - count + i]);
    } else if (s.keeps_size()) {
      s.share(i, full - s.input[i] * s.strides[i]);
    }
    const Dim before = s.reach(i) - 1 - s.before[i];
    const Dim after = s.reach(i) - s.strides[i] + extra[i] - s.after[i];
    x = spread(x, static_cast<int>(i) + 2, s.strides[i]);
    s.strides[i] = 1;
    // The convolution pads by itself, unless the other end is cropped into that padding.
    const bool crops = before.lower() < 0 || after.lower() < 0;
    s.before[i] = crops ? 0 : before;
    s.after[i] = crops ? 0 : after;
    crop_before[i + 2] = crops ? before : 0;
    crop_after[i + 2] = crops ? after : 0;
  }
  x = pad(x, crop_before, crop_after, "constant", x.scalar(0));
  return convolve(op, x, mirrored(weights, op.integer("group", 1)), s);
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

Family window_operators() { return kOperators; }

}  // namespace plait::onnx
