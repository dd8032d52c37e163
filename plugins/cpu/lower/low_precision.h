// The steps for types narrower than f32, and for quantised arithmetic.
#pragma once

#include <span>
#include <string>

#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {

/// As `decline`, for a quantised composite.
std::string decline_quantized(const ir::Graph& graph, const ir::Node& node);

/// `quantized_matmul` nodes of one input and qparams. If there are several, none has a residual.
void add_integer_linear(Compilation& compilation, std::span<const FusedGemm> gemms);
/// A `quantized_conv` with channels last.
void add_integer_conv(Compilation& compilation, const FusedGemm& fused);
void add_choose_qparams(Compilation& compilation, const ir::Node& node);

/// Stores the constant matrices of f32 matmuls as f16 or bf16.
void round_weights(ir::Graph& graph, ir::DType dtype);

/// A `packed_matmul`, or a `matmul` by the cast of a 16-bit constant.
void add_weight_only_linear(Compilation& compilation, const FusedGemm& fused);

}  // namespace plait::cpu
