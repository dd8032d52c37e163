// Reads the operands of quantised operators.
#pragma once

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// How the elements of a quantised tensor stand for numbers.
struct Quantization {
  Expr scale;
  Expr zero;
};

/// The input at `index`, or else a 0 of type `dtype`.
Expr zero_point(Operation& op, std::size_t index, DType dtype);

/// A scale or a zero point, shaped to broadcast against `x`. A list runs along `axis`.
Expr along(Expr parameter, Expr x, std::int64_t axis);

/// `q` as f32, by the scale and the zero point in those inputs.
Expr dequantized(Operation& op, Expr q, std::size_t scale, std::size_t zero, std::int64_t axis);
Expr quantized(Operation& op, Expr x, std::size_t scale, std::size_t zero, DType dtype,
               std::int64_t axis);

/// For a scale and a zero point that have one element for every `block` along `axis`.
Expr dequantized_blocks(Operation& op, Expr q, Quantization how, int axis, std::int64_t block);

/// The qparams of u8 that DynamicQuantizeLinear chooses.
Quantization dynamic_quantization(Expr x);

Expr quantize_linear(Operation& op);
Expr dequantize_linear(Operation& op);

}  // namespace plait::onnx
