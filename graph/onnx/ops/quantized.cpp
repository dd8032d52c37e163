// ONNX's quantised operators. Matmuls are written over dequantised operands, and the pass
// "recognise-quantized" finds them there, as it does in a model of QuantizeLinear and MatMul.
#include "graph/onnx/ops/quantized.h"

#include <array>
#include <optional>

#include "graph/onnx/ops/cast.h"
#include "graph/onnx/ops/matmul_conv.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

Expr number(Operation& op, DType dtype, double value) {
  return {op.builder(), op.builder().scalar(dtype, value)};
}

std::optional<DType> type_attribute(Operation& op, std::string_view name) {
  const std::int64_t type = op.integer(name, 0);
  return type == 0 ? std::nullopt : std::optional(element_type(type));
}

/// Calls `convert(x, scale, zero)` with `axis` split into blocks and the places within a block.
template <class Convert>
Expr in_blocks(Operation& op, Expr x, Quantization how, int axis, std::int64_t block,
               const Convert& convert) {
  if (block <= 0) reject("'block_size' is ", block, ", but must be positive");
  if (how.scale.rank() != x.rank()) reject("the scale of blocks must have the rank of the input");
  const Dim length = x.size(axis);
  const Dim count = ir::ceil_div(length, block);
  const Dim size = ir::min(length, block);
  const auto split = [&](Expr y, const Dim& inner) {
    if (y.rank() == 0) return y;
    op.require_axis(inner == 1 ? "its scale or zero point" : "its input", y, axis, count * inner);
    return reshape(y, joined(joined(y.shape(0, axis), {count, inner}), y.shape_from(axis + 1)));
  };
  const Shape none(x.rank(), 0);
  Shape after = none;
  after[axis] = count * size - length;
  const Expr padded = pad(x, none, after, "constant", x.scalar(0));
  const Expr result = convert(split(padded, size), split(how.scale, 1), split(how.zero, 1));
  return slice_axis(reshape(result, padded.shape()), axis, 0, length);
}

/// Calls `convert(x, scale, zero)` at the granularity that the node asks for.
template <class Convert>
Expr by_granularity(Operation& op, Expr x, Quantization how, const Convert& convert) {
  const std::int64_t axis = op.integer("axis", 1);
  const std::int64_t block = op.integer("block_size", 0);
  if (block != 0 && how.scale.rank() > 0) {
    return in_blocks(op, x, how, checked_axis(axis, x.rank()), block, convert);
  }
  if (how.scale.rank() > 1 && ir::product(how.scale.shape()) != 1) {
    reject("a scale of several axes needs a 'block_size'");
  }
  return convert(x, along(how.scale, x, axis), along(how.zero, x, axis));
}

Expr dequantize(Expr q, Expr scale, Expr zero) { return make(Op::dequantize, {q, scale, zero}); }

Expr dynamic_quantize_linear(Operation& op) {
  const Expr x = op.input(0);
  const auto [scale, zero] = dynamic_quantization(x);
  op.set_output(1, scale);
  op.set_output(2, zero);
  return make(Op::quantize, {x, scale, zero});
}

/// An operand of an integer operator, less its zero point.
Expr centred(Operation& op, std::size_t index, DType dtype, std::int64_t axis) {
  const Expr q = op.input(index);
  if (q.dtype() != DType::u8 && q.dtype() != DType::i8) reject("its operands must be u8 or i8");
  return dequantize(q, number(op, dtype, 1), along(zero_point(op, index + 2, q.dtype()), q, axis));
}

Expr matmul_integer(Operation& op) {
  const Expr a = centred(op, 0, DType::i32, -2);
  return numpy_matmul(a, centred(op, 1, DType::i32, -1));
}

Expr conv_integer(Operation& op) {
  // The IR's convolution is real, and f64 holds any sum exactly.
  const Expr x = centred(op, 0, DType::f64, 1);
  const Expr weights = centred(op, 1, DType::f64, 0);
  return cast(make(Op::conv, {x, weights}, convolution_attrs(op, x, weights)), DType::i32);
}

Expr qlinear_matmul(Operation& op) {
  const Expr a = dequantized(op, op.input(0), 1, 2, -2);
  const Expr b = dequantized(op, op.input(3), 4, 5, -1);
  return quantized(op, numpy_matmul(a, b), 6, 7, op.input(7).dtype(), -2);
}

Expr qlinear_conv(Operation& op) {
  const Expr x = dequantized(op, op.input(0), 1, 2, 1);
  const Expr weights = dequantized(op, op.input(3), 4, 5, 0);
  std::vector<Expr> operands{x, weights};
  if (op.has_input(8)) {
    const Expr bias = op.input(8);
    const Expr scale = along(op.input(1), bias, 0) * along(op.input(4), bias, 0);
    operands.push_back(dequantize(bias, scale, bias.scalar(0)));
  }
  const Expr y = make(Op::conv, operands, convolution_attrs(op, x, weights));
  return quantized(op, y, 6, 7, op.input(7).dtype(), 1);
}

Expr quantize(Expr x, Expr scale, Expr zero, bool saturate) {
  if (!ir::is_float(zero.dtype())) return make(Op::quantize, {x, scale, zero});
  const Expr steps = widened(x / scale);
  const Expr y = steps + cast(zero, steps.dtype());
  return saturate ? saturating_cast(y, zero.dtype()) : cast(y, zero.dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear},
});

}  // namespace

Expr zero_point(Operation& op, std::size_t index, DType dtype) {
  if (!op.has_input(index)) return number(op, dtype, 0);
  const Expr zero = op.input(index);
  if (zero.dtype() != dtype) reject("its zero point is ", zero.dtype(), ", but must be ", dtype);
  return zero;
}

Expr along(Expr parameter, Expr x, std::int64_t axis) {
  const bool lacks_axis = axis >= x.rank() || axis < -x.rank();
  if (ir::product(parameter.shape()) == 1 || (lacks_axis && !ir::constants_of(parameter.shape()))) {
    return reshape(parameter, {});
  }
  if (parameter.rank() != 1) return parameter;
  return with_trailing_axes(parameter, x.rank() - 1 - checked_axis(axis, x.rank()));
}

Expr dequantized(Operation& op, Expr q, std::size_t scale, std::size_t zero, std::int64_t axis) {
  const Expr factor = along(cast(op.input(scale), DType::f32), q, axis);
  return dequantize(q, factor, along(zero_point(op, zero, q.dtype()), q, axis));
}

Expr quantized(Operation& op, Expr x, std::size_t scale, std::size_t zero, DType dtype,
               std::int64_t axis) {
  const Expr factor = along(cast(op.input(scale), DType::f32), x, axis);
  return quantize(x, factor, along(zero_point(op, zero, dtype), x, axis), true);
}

Expr dequantized_blocks(Operation& op, Expr q, Quantization how, int axis, std::int64_t block) {
  return in_blocks(op, q, how, axis, block, dequantize);
}

Quantization dynamic_quantization(Expr x) {
  const Expr qparams = make(Op::choose_grid, {x});
  const Expr scale = reshape(slice_axis(qparams, 0, 0, 1), {});
  return {scale, cast(reshape(slice_axis(qparams, 0, 1, 1), {}), DType::u8)};
}

Expr quantize_linear(Operation& op) {
  const Expr scale = op.input(1);
  const DType dtype = type_attribute(op, "output_dtype")
                          .value_or(op.has_input(2) ? op.input(2).dtype() : DType::u8);
  DType precision = type_attribute(op, "precision").value_or(scale.dtype());
  if (ir::is_minifloat(precision)) precision = DType::f32;
  if (!ir::is_float(precision)) precision = DType::f64;
  const bool saturate = op.flag("saturate", true);
  const Quantization how{cast(scale, precision), zero_point(op, 2, dtype)};
  return by_granularity(op, cast(op.input(0), precision), how, [&](Expr x, Expr step, Expr zero) {
    return quantize(x, step, zero, saturate);
  });
}

Expr dequantize_linear(Operation& op) {
  const Expr q = op.input(0);
  Expr scale = op.input(1);
  if (!ir::is_float(scale.dtype())) reject("its scale must be a floating-point number");
  const std::optional<DType> dtype = type_attribute(op, "output_dtype");
  if (ir::is_minifloat(scale.dtype()) || dtype == DType::f32) scale = cast(scale, DType::f32);
  const Expr y = by_granularity(op, q, {scale, zero_point(op, 2, q.dtype())}, dequantize);
  return cast(y, dtype.value_or(scale.dtype()));
}

Family quantized_operators() { return kOperators; }

}  // namespace plait::onnx
