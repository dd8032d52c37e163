#include "graph/ir/quantized.h"

namespace plait::ir {
namespace {

using Operands = std::vector<ValueId>;

/// `length` elements of the last axis.
ValueId part(Builder& b, ValueId x, const Dim& start, const Dim& length) {
  Shape shape = b.shape(x);
  if (shape.back() == length) return x;
  Shape starts(shape.size(), 0);
  starts.back() = start;
  shape.back() = length;
  return b.add(Op::slice, {x},
               {{"starts", starts}, {"steps", Shape(shape.size(), 1)}, {"shape", shape}});
}

/// NaN gives the lowest quantised value, so that the result is a quantised value even where it
/// stays a real number.
ValueId clamp(Builder& b, ValueId x, DType dtype) {
  const auto [lowest, highest] = range_of(dtype);
  const ValueId floor = b.scalar(b.dtype(x), lowest);
  const ValueId raised = b.add(Op::select, {b.add(Op::less, {floor, x}), x, floor});
  return b.add(Op::min, {raised, b.scalar(b.dtype(x), highest)});
}

ValueId dequantize(Builder& b, const Operands& in) {
  const DType dtype = b.dtype(in[1]);
  const DType wide = size_of(dtype) < 4 ? DType::f32 : dtype;
  const ValueId steps = b.add(Op::sub, {b.cast(in[0], wide), b.cast(in[2], wide)});
  return b.cast(b.add(Op::mul, {steps, b.cast(in[1], wide)}), dtype);
}

ValueId choose_grid(Builder& b, ValueId x) {
  const ValueId all = b.reshape(x, {product(b.shape(x))});
  const ValueId zero = b.scalar(DType::f32, 0);
  const ValueId low = b.add(Op::min, {b.add(Op::reduce_min, {all}, {{"axes", 0}}), zero});
  const ValueId high = b.add(Op::max, {b.add(Op::reduce_max, {all}, {{"axes", 0}}), zero});
  const ValueId step = b.add(Op::div, {b.add(Op::sub, {high, low}), b.scalar(DType::f32, 255)});
  const ValueId scale =
      b.add(Op::select, {b.add(Op::equal, {step, zero}), b.scalar(DType::f32, 1), step});
  const ValueId point = quantized_values(b, b.add(Op::neg, {low}), scale, zero, DType::u8);
  return b.add(Op::concat, {scale, point}, {{"axis", 0}});
}

ValueId quantized_matmul(Builder& b, const Operands& in) {
  const ValueId scale = part(b, in[1], 0, 1);
  const ValueId zero = part(b, in[1], 1, 1);
  const ValueId quants = quantized_values(b, in[0], scale, zero, DType::u8);
  const ValueId left = b.cast(b.add(Op::sub, {quants, zero}), DType::i32);
  const ValueId right = b.add(Op::sub, {b.cast(in[2], DType::i32), b.cast(in[4], DType::i32)});
  const ValueId sums = b.cast(b.add(Op::matmul, {left, right}), DType::f32);
  return b.add(Op::mul, {sums, b.add(Op::mul, {scale, in[3]})});
}

ValueId quantized_conv(Builder& b, const Operands& in, Attrs attrs) {
  const ValueId scale = part(b, in[1], 0, 1);
  const ValueId zero = part(b, in[1], 1, 1);
  const ValueId steps = b.add(Op::sub, {quantized_values(b, in[0], scale, zero, DType::u8), zero});
  Shape per_filter(b.rank(in[2]), 1);
  per_filter[0] = b.shape(in[2])[0];
  const ValueId weights =
      dequantize(b, {in[2], b.reshape(in[3], per_filter), b.reshape(in[4], per_filter)});
  attrs.set({"groups", 1});
  return b.add(Op::conv, {b.add(Op::mul, {steps, scale}), weights}, attrs);
}

ValueId packed_matmul(Builder& b, const Operands& in, std::int64_t bits) {
  const ValueId quants = unpack_fields(b, in[1], bits);
  const Shape shape = b.shape(quants);
  const auto per_block = [&](ValueId id) {
    const ValueId real = b.cast(id, DType::f32);
    return b.rank(id) == 0 ? real : b.reshape(real, {shape[0], shape[1], 1});
  };
  const ValueId blocks = dequantize(b, {quants, per_block(in[2]), per_block(in[3])});
  const ValueId rows =
      part(b, b.reshape(blocks, {shape[0], shape[1] * shape[2]}), 0, b.shape(in[0]).back());
  const ValueId y = b.add(Op::matmul, {b.cast(in[0], DType::f32), b.transpose(rows, {1, 0})});
  return b.cast(y, b.dtype(in[0]));
}

}  // namespace

ValueId quantized_values(Builder& b, ValueId x, ValueId scale, ValueId zero, DType dtype) {
  const ValueId steps = b.add(Op::round, {b.add(Op::div, {x, scale})});
  return clamp(b, b.add(Op::add, {b.cast(steps, b.dtype(zero)), zero}), dtype);
}

ValueId unpack_fields(Builder& b, ValueId bytes, std::int64_t bits) {
  const ValueId numbers = b.cast(bytes, DType::f32);
  if (bits == 8) return numbers;
  Shape shape = b.shape(bytes);
  shape.emplace_back(1);
  const ValueId base = b.scalar(DType::f32, 1 << bits);
  Operands fields;
  ValueId rest = b.reshape(numbers, shape);
  for (std::int64_t done = bits; done < 8; done += bits) {
    const ValueId higher = b.add(Op::floor, {b.add(Op::div, {rest, base})});
    fields.push_back(b.add(Op::sub, {rest, b.add(Op::mul, {higher, base})}));
    rest = higher;
  }
  fields.push_back(rest);
  shape.pop_back();
  shape.back() = shape.back() * (8 / bits);
  return b.reshape(b.add(Op::concat, fields, {{"axis", shape.size()}}), shape);
}

ValueId expand_quantized(Builder& b, const Node& node) {
  const Operands& in = node.inputs;
  switch (node.op) {
    case Op::quantize: {
      const DType dtype = b.dtype(in[2]);
      const ValueId zero = b.cast(in[2], size_of(dtype) < 4 ? DType::f32 : DType::f64);
      return b.cast(quantized_values(b, in[0], in[1], zero, dtype), dtype);
    }
    case Op::dequantize: return dequantize(b, in);
    case Op::choose_grid: return choose_grid(b, in[0]);
    case Op::quantized_matmul: return quantized_matmul(b, in);
    case Op::quantized_conv: return quantized_conv(b, in, node.attrs);
    default: return packed_matmul(b, in, node.attrs.integer("bits"));
  }
}

}  // namespace plait::ir
