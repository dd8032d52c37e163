// Operators that draw random numbers. With a seed, every run draws the same ones.
#include <array>
#include <bit>
#include <numbers>

#include "graph/onnx/builder/sizes.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

Expr key_of(Operation& op) {
  if (!op.has("seed")) return op.nonce();
  return size_value(op.builder(), std::bit_cast<std::int32_t>(static_cast<float>(op.real("seed"))));
}

/// Numbers in [0, 1), in the type in which to compute a result of `dtype`.
Expr draw(Expr key, const Shape& shape, DType dtype) {
  const DType wide = dtype == DType::f64 ? DType::f64 : DType::f32;
  return make(Op::uniform, {key}, {{"shape", shape}, {"to", wide}});
}

DType result_type(Operation& op, DType fallback) {
  return op.has("dtype") ? element_type(op.integer("dtype")) : fallback;
}

Expr uniform(Operation& op, const Shape& shape, DType dtype) {
  const double low = op.real("low", 0);
  return draw(key_of(op), shape, dtype) * (op.real("high", 1) - low) + low;
}

/// By the method of Box and Muller.
Expr normal(Operation& op, const Shape& shape, DType dtype) {
  const Expr pairs = draw(key_of(op), {2, ir::product(shape)}, dtype);
  const Expr radius = sqrt(log(1 - slice_axis(pairs, 0, 0, 1)) * -2);
  const Expr angle = slice_axis(pairs, 0, 1, 1) * (2 * std::numbers::pi);
  return reshape(radius * make(Op::cos, {angle}), shape) * op.real("scale", 1) + op.real("mean", 0);
}

using Distribution = Expr (*)(Operation&, const Shape&, DType);

Expr sample(Operation& op, Distribution distribution, const Shape& shape, DType dtype) {
  if (!ir::is_float(dtype)) reject("its output must be floating-point, not ", dtype);
  return cast(distribution(op, shape, dtype), dtype);
}

template <Distribution kDistribution>
Expr of_shape(Operation& op) {
  const Integers sizes = op.integers("shape");
  return sample(op, kDistribution, {sizes.begin(), sizes.end()}, result_type(op, DType::f32));
}

template <Distribution kDistribution>
Expr like_input(Operation& op) {
  const Expr x = op.input(0);
  return sample(op, kDistribution, x.shape(), result_type(op, x.dtype()));
}

Expr bernoulli(Operation& op) {
  const Expr p = op.input(0);
  return cast(less(draw(key_of(op), p.shape(), p.dtype()), widened(p)), result_type(op, p.dtype()));
}

Expr multinomial(Operation& op) {
  const Expr logits = cast(op.input(0), DType::f64);
  if (logits.rank() != 2) reject("its input must have 2 axes");
  const Dim batch = logits.size(0);
  const Dim classes = logits.size(1);
  op.require(need::at_least("the number of classes", classes, 1));
  const Expr weights = exp(logits - reduce(Op::reduce_max, logits, {1}));
  const Expr totals = reshape(make(Op::cumsum, {weights}, {{"axis", 1}}), {batch, 1, classes});
  const Expr marks = draw(key_of(op), {batch, op.integer("sample_size", 1), 1}, DType::f64) *
                     slice_axis(totals, 2, classes - 1, 1);
  const Expr passed = cast(less_equal(totals, marks), result_type(op, DType::i32));
  return without_axes(reduce(Op::reduce_sum, passed, {2}), {2});
}

/// The share of elements to drop, which is 0 outside training. Nothing if it is known to be 0.
std::optional<Expr> dropped_share(Operation& op, Expr x) {
  const double given = op.real("ratio", 0.5);
  Expr ratio = op.has_input(1) ? cast(reshape(op.input(1), {}), x.dtype()) : x.scalar(given);
  if (op.has_input(2)) {
    const Expr training = reshape(op.input(2), {});
    if (constant_reals(training) == std::vector{0.0}) return std::nullopt;
    ratio = select(training, ratio, x.scalar(0));
  } else if (op.opset() >= 7 || op.flag("is_test")) {
    return std::nullopt;
  }
  return constant_reals(ratio) == std::vector{0.0} ? std::nullopt : std::optional(ratio);
}

Expr dropout(Operation& op) {
  const Expr x = op.input(0);
  if (!ir::is_float(x.dtype())) reject("its input must be floating-point");
  const DType mask_type = op.opset() < 10 ? x.dtype() : DType::boolean;
  const Expr wide = widened(x);
  const auto ratio = dropped_share(op, wide);
  if (!ratio) {
    op.ignore("seed");
    if (op.wants(1)) op.set_output(1, broadcast(size_value(op.builder(), 1, mask_type), x.shape()));
    return x;
  }
  const Expr key = op.has("seed") ? size_value(op.builder(), op.integer("seed")) : op.nonce();
  const Expr kept = less_equal(*ratio, draw(key, x.shape(), x.dtype()));
  op.set_output(1, cast(kept, mask_type));
  return cast(select(kept, wide / (1 - *ratio), wide.scalar(0)), x.dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Bernoulli", bernoulli},
    {"Dropout", dropout},
    {"Multinomial", multinomial},
    {"RandomNormal", of_shape<normal>},
    {"RandomNormalLike", like_input<normal>},
    {"RandomUniform", of_shape<uniform>},
    {"RandomUniformLike", like_input<uniform>},
});

}  // namespace

Family random_operators() { return kOperators; }

}  // namespace plait::onnx
