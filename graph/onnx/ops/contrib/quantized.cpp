// The com.microsoft operators that ONNX Runtime's quantisers write.
#include <algorithm>
#include <array>

#include "graph/ir/quantized.h"
#include "graph/onnx/ops/matmul_conv.h"
#include "graph/onnx/ops/quantized.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr plus_input(Operation& op, Expr y, std::size_t index) {
  return op.has_input(index) ? y + cast(op.input(index), y.dtype()) : y;
}

std::int64_t field_bits(Operation& op) {
  const std::int64_t bits = op.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) refuse("a width of ", bits, " bits");
  return bits;
}

/// The first `count` fields along the last axis, as f32.
Expr unpacked(Expr bytes, std::int64_t bits, const Dim& count) {
  if (bytes.dtype() != DType::u8 || bytes.rank() == 0) reject("packed fields must be lists of u8");
  const Expr fields(bytes.builder(), ir::unpack_fields(bytes.builder(), bytes.id(), bits));
  return slice_axis(fields, -1, 0, count);
}

Expr matmul_n_bits(Operation& op) {
  const Expr a = op.input(0);
  const std::int64_t bits = field_bits(op);
  const std::int64_t block = op.integer("block_size");
  const std::int64_t size_k = op.integer("K");
  const std::int64_t columns = op.integer("N");
  if (block <= 0 || block % 4 != 0) reject("'block_size' must be a positive multiple of 4");
  if (size_k < 0 || columns < 0) reject("'K' and 'N' must not be negative");
  if (op.flag("weight_prepacked")) refuse("a weight that is packed for a GPU");
  if (op.has_input(4)) refuse("its input 'g_idx'");
  // The levels below this allow 16 bits, which gain nothing.
  const bool int8 = op.integer("accuracy_level", 0) == 4;
  op.require_axis("A", a, -1, size_k);

  const Dim blocks = ir::ceil_div(Dim(size_k), block);
  const Shape per_block{columns, blocks};
  const Expr weights = reshape(op.input(1), {columns, blocks, block / (8 / bits)});
  Expr zero = weights.scalar(1 << (bits - 1));
  if (op.has_input(3) && op.input(3).dtype() == DType::u8) {
    const Expr packed = reshape(op.input(3), {columns, ir::ceil_div(blocks * bits, 8)});
    zero = cast(unpacked(packed, bits, blocks), DType::u8);
  } else if (op.has_input(3)) {
    zero = reshape(op.input(3), per_block);
  }
  const Expr rows = a.rank() == 1 ? reshape(a, {1, size_k}) : a;
  const Expr y = make(Op::packed_matmul, {rows, weights, reshape(op.input(2), per_block), zero},
                      {{"bits", bits}, {"int8", int8 ? 1 : 0}});
  return plus_input(op, a.rank() == 1 ? reshape(y, {columns}) : y, 5);
}

Expr gather_block_quantized(Operation& op) {
  const Expr data = op.input(0);
  const Expr indices = op.input(1);
  const Expr scale = op.input(2);
  const int gathered = checked_axis(op.integer("gather_axis", 0), data.rank());
  const int axis = checked_axis(op.integer("quantize_axis", 1), data.rank());
  const std::int64_t bits = field_bits(op);
  const std::int64_t block = op.integer("block_size", 128);
  if (data.dtype() != DType::u8) {
    const Quantization how{scale, zero_point(op, 3, data.dtype())};
    const Expr table = block == 0 ? make(Op::dequantize, {data, how.scale, how.zero})
                                  : dequantized_blocks(op, data, how, axis, block);
    return gather(table, indices, gathered);
  }
  if (gathered != 0 || axis != data.rank() - 1 || axis == 0) {
    refuse("u8 data that is not gathered along its first axis and quantised along its last");
  }
  const Expr quants = unpacked(gather(data, indices, 0), bits, data.size(-1) * (8 / bits));
  const Expr zero = op.has_input(3)
                        ? unpacked(gather(op.input(3), indices, 0), bits, scale.size(-1))
                        : quants.scalar(1 << (bits - 1));
  return dequantized_blocks(op, quants, {gather(scale, indices, 0), zero}, quants.rank() - 1,
                            block);
}

Expr dynamic_quantize_matmul(Operation& op) {
  const Expr a = op.input(0);
  const auto [scale, zero] = dynamic_quantization(a);
  const Expr rounded = make(Op::dequantize, {make(Op::quantize, {a, scale, zero}), scale, zero});
  return plus_input(op, numpy_matmul(rounded, dequantized(op, op.input(1), 2, 3, -1)), 4);
}

Expr matmul_integer_to_float(Operation& op) {
  // Unlike its zero point, a list of A's scales runs along the columns of the result.
  const Expr q = op.input(0);
  const Expr scale = cast(op.input(2), DType::f32);
  const bool per_tensor = ir::product(scale.shape()) == 1;
  const Expr a = make(Op::dequantize, {q, per_tensor ? reshape(scale, {}) : scale.scalar(1),
                                       along(zero_point(op, 4, q.dtype()), q, -2)});
  const Expr y = numpy_matmul(a, dequantized(op, op.input(1), 3, 5, -1));
  return cast(plus_input(op, per_tensor ? y : y * scale, 6), op.input(2).dtype());
}

Expr qgemm(Operation& op) {
  const auto matrix = [&](std::size_t index, std::string_view transposed) {
    if (op.input(index).rank() != 2) reject("A and B must have 2 axes");
    const Expr q = op.flag(transposed) ? swap_last_axes(op.input(index)) : op.input(index);
    return dequantized(op, q, index + 1, index + 2, -1);
  };
  const Expr a = matrix(0, "transA");
  Expr y = numpy_matmul(a, matrix(3, "transB"));
  if (op.has_input(6)) y = y + cast(op.input(6), DType::f32) * (op.input(1) * op.input(4));
  y = y * op.real("alpha", 1);
  return op.has_input(7) ? quantized(op, y, 7, 8, op.input(8).dtype(), -1) : y;
}

/// The input at `index`, which its scale and its zero point follow.
Expr operand(Operation& op, std::size_t index) {
  return dequantized(op, op.input(index), index + 1, index + 2, 0);
}

/// `y` in the first input's type, by the scale at `index` and the zero point after it.
Expr result(Operation& op, Expr y, std::size_t index) {
  return quantized(op, y, index, index + 1, op.input(0).dtype(), 0);
}

template <Op kOp>
Expr binary(Operation& op) {
  return result(op, make(kOp, {operand(op, 0), operand(op, 3)}), 6);
}

Expr sigmoid(Operation& op) { return result(op, make(Op::sigmoid, {operand(op, 0)}), 3); }

Expr leaky_relu(Operation& op) {
  const Expr x = operand(op, 0);
  return result(op, max(x, x.scalar(0)) + min(x, x.scalar(0)) * op.real("alpha", 0.01), 3);
}

Expr softmax(Operation& op) {
  const Expr x = operand(op, 0);
  const int axis = checked_axis(op.integer("axis", -1), x.rank());
  // Before opset 13, Softmax takes all the axes from `axis` on.
  const Expr rows = op.integer("opset") >= 13
                        ? x
                        : reshape(x, joined(x.shape(0, axis), {ir::product(x.shape_from(axis))}));
  return result(op, reshape(make(Op::softmax, {rows}, {{"axis", axis}}), x.shape()), 3);
}

Expr average_pool(Operation& op) {
  const Expr x = operand(op, 0);
  if (!op.flag("channels_last")) return result(op, average_pooled(op, x), 3);
  Integers inwards = axis_range(0, x.rank());
  Integers outwards = inwards;
  if (x.rank() < 3) reject("its input needs at least three axes");
  std::rotate(inwards.begin() + 1, inwards.end() - 1, inwards.end());
  std::rotate(outwards.begin() + 1, outwards.begin() + 2, outwards.end());
  return result(op, transpose(average_pooled(op, transpose(x, inwards)), outwards), 3);
}

Expr global_average_pool(Operation& op) {
  const Expr x = operand(op, 0);
  const Integers axes =
      op.flag("channels_last") ? axis_range(1, x.rank() - 1) : axis_range(2, x.rank());
  return result(op, reduce(Op::reduce_mean, x, axes), 3);
}

Expr concatenate(Operation& op) {
  std::vector<Expr> parts{operand(op, 2)};
  for (std::size_t i = 5; op.has_input(i); i += 3) parts.push_back(operand(op, i));
  const Expr y = concat(parts, checked_axis(op.integer("axis"), parts[0].rank()));
  return quantized(op, y, 0, 1, op.input(1).dtype(), 0);
}

Expr where(Operation& op) {
  const Expr x = operand(op, 1);
  return quantized(op, select(op.input(0), x, operand(op, 4)), 7, 8, op.input(1).dtype(), 0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.DequantizeLinear", dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"com.microsoft.GatherBlockQuantized", gather_block_quantized},
    {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
    {"com.microsoft.MatMulNBits", matmul_n_bits},
    {"com.microsoft.QGemm", qgemm},
    {"com.microsoft.QLinearAdd", binary<Op::add>},
    {"com.microsoft.QLinearAveragePool", average_pool},
    {"com.microsoft.QLinearConcat", concatenate},
    {"com.microsoft.QLinearGlobalAveragePool", global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", leaky_relu},
    {"com.microsoft.QLinearMul", binary<Op::mul>},
    {"com.microsoft.QLinearSigmoid", sigmoid},
    {"com.microsoft.QLinearSoftmax", softmax},
    {"com.microsoft.QLinearWhere", where},
    {"com.microsoft.QuantizeLinear", quantize_linear},
});

}  // namespace

Family microsoft_quantized_operators() { return kOperators; }

}  // namespace plait::onnx
