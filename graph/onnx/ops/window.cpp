// Convolutions and pools.
#include <algorithm>
#include <array>

#include "graph/onnx/ops/conv_transpose.h"
#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/matmul_conv.h"
#include "graph/onnx/ops/sliding.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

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

Sliding sliding_of_pool(Operation& op, Expr x) {
  const Integers window = op.integers("kernel_shape");
  Sliding sliding(op, x.shape_from(2), {window.begin(), window.end()});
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

/// Positions in the flattened `x`, renumbered so that its first spatial axis runs fastest.
Expr in_column_major(Expr positions, Expr x) {
  const Shape sizes = x.shape_from(2);
  Integers perm = axis_range(0, std::ssize(sizes));
  std::ranges::reverse(perm);
  const Expr area = size_value(x.builder(), ir::product(sizes));
  const Expr numbers =
      reshape(iota(x.builder(), ir::product(sizes)), {sizes.rbegin(), sizes.rend()});
  const Expr within = make(Op::rem, {positions, area});
  return positions - within + gather(flattened(transpose(numbers, perm)), within, 0);
}

Expr max_pool(Operation& op) {
  const Expr x = op.input(0);
  const ir::Attrs attrs = pool_attrs(op, sliding_of_pool(op, x));
  const bool column_major = op.flag("storage_order");
  if (op.wants(1)) {
    const Expr positions = make(Op::max_pool_indices, {widened(x)}, attrs);
    op.set_output(1, column_major ? in_column_major(positions, x) : positions);
  }
  return make(Op::max_pool, {x}, attrs);
}

Expr max_unpool(Operation& op) {
  const Expr x = op.input(0);
  const Sliding s = sliding_of_pool(op, x);
  Shape shape = x.shape();
  for (std::size_t i = 0; i < s.input.size(); ++i) {
    shape[2 + i] = (s.input[i] - 1) * s.strides[i] + s.reach(i) - s.before[i] - s.after[i];
  }
  if (op.has_input(2)) shape = op.sizes_input(2, "output_shape");
  require_shape(op, op.input(1), x.shape(), "its indices");
  const Expr zeros = broadcast(x.scalar(0), {ir::product(shape)});
  return reshape(scatter_rows(zeros, op.input(1), x, "replace"), shape);
}

Expr average_pool(Operation& op) { return average_pooled(op, op.input(0)); }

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

Expr col2im(Operation& op) {
  const Expr x = op.input(0);
  const Shape image = op.sizes_input(1, "image_shape");
  const Sliding s(op, image, op.sizes_input(2, "block_shape"));
  if (image.empty()) reject("its image has no axes");
  if (x.rank() != 3) reject("its input must have 3 axes");
  const Dim taps = ir::product(s.window);
  const Dim channels = ir::floor_div(x.size(1), taps);
  ir::Attrs attrs = s.attrs();
  attrs.set({"window", s.window});
  attrs.set({"image", image});
  const Expr columns = reshape(widened(x), {x.size(0), channels, taps, x.size(2)});
  return cast(make(Op::col2im, {columns}, attrs), x.dtype());
}

Expr causal_conv(Operation& op, Expr x) {
  const Expr weights = widened(op.input(1));
  const Dim dilation = op.integer("dilation", 1);
  const Shape state{x.size(0), x.size(1), (weights.size(2) - 1) * dilation};
  const Expr past = op.has_input(3) ? widened(op.input(3)) : broadcast(x.scalar(0), state);
  require_shape(op, past, state, "its past state");
  const Expr all = concat({past, x}, 2);
  op.set_output(1, cast(slice_axis(all, 2, x.size(2), state[2]), op.input(0).dtype()));
  const std::int64_t channels = op.fixed(x.size(1));
  std::vector<Expr> operands{all, weights};
  if (op.has_input(2)) operands.push_back(widened(op.input(2)));
  // With one more sample, a window fits even if the input is empty.
  const Expr sums = make(Op::conv, operands,
                         {{"strides", 1},
                          {"dilations", dilation},
                          {"pads_before", 0},
                          {"pads_after", 1},
                          {"groups", std::max<std::int64_t>(channels, 1)}});
  const Expr y = slice_axis(sums, 2, 0, x.size(2));
  return op.choice("activation", {"none", "silu", "swish"}) == "none" ? y
                                                                      : y * make(Op::sigmoid, {y});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", average_pool},
    {"CausalConvWithState", in_wide_type<causal_conv>},
    {"Col2Im", col2im},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"LpPool", in_wide_type<lp_pool>},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
});

}  // namespace

ir::Attrs convolution_attrs(Operation& op, Expr x, Expr weights) {
  Sliding sliding = sliding_of_weights(op, x, weights);
  sliding.apply_auto_pad();
  ir::Attrs attrs = sliding.attrs();
  attrs.set({"groups", op.integer("group", 1)});
  return attrs;
}

Expr average_pooled(Operation& op, Expr x) {
  ir::Attrs attrs = pool_attrs(op, sliding_of_pool(op, x));
  if (op.flag("count_include_pad")) attrs.set({"count_pads", 1});
  return make(Op::avg_pool, {x}, attrs);
}

Family window_operators() { return kOperators; }

}  // namespace plait::onnx
