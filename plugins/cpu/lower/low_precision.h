// The steps for types narrower than f32, and for quantised arithmetic.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "kernels/cpu/gemm/integer_gemm.h"
#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {

/// As `decline`, for a quantised composite.
std::string decline_quantized(const ir::Graph& graph, const ir::Node& node);

/// `quantized_matmul` nodes of one input and qparams. If there are several, none has a residual.
void add_integer_linear(Compilation& compilation, std::span<const FusedGemm> gemms);

/// A matmul or a convolution with channels last, and the `dequantize` and `quantize` nodes around
/// it that `ir::use_byte_activations` has made.
struct QuantizedGemm {
  struct Bytes {
    ir::ValueId value = 0;
    Qparams qparams;
  };

  ir::ValueId output() const { return requantization ? byte_output : fused.epilogue.output; }

  FusedGemm fused;
  /// Without it the step quantises its input itself.
  std::optional<Bytes> input;
  std::optional<Requantization> requantization;
  ir::ValueId byte_residual = 0;
  ir::ValueId byte_output = 0;
};

/// Whether it is a `quantized_matmul` or a `quantized_conv` that can read bytes.
bool multiplies_bytes(const Fuser& fuser, const ir::Node& node);
/// Whether it is a depthwise convolution that can read and write them.
bool convolves_bytes(const Fuser& fuser, const FusedGemm& fused);
/// For either: takes those nodes.
QuantizedGemm take_bytes(Fuser& fuser, const FusedGemm& fused);

void add_integer_gemm(Compilation& compilation, const QuantizedGemm& gemm);
void add_quantized_depthwise(Compilation& compilation, const QuantizedGemm& gemm);
void add_choose_qparams(Compilation& compilation, const ir::Node& node);

/// Stores the constant matrices of f32 matmuls as f16 or bf16.
void round_weights(ir::Graph& graph, ir::DType dtype);

/// Whether it is a `packed_matmul` that may run in integers, and can.
bool multiplies_blocks(const ir::Graph& graph, const ir::Node& node);
/// Such nodes of one input. If there are several, none has a residual.
void add_block_linear(Compilation& compilation, std::span<const FusedGemm> gemms);

/// The same for any other `packed_matmul`, and for a `matmul` by the cast of a 16-bit constant.
void add_weight_only_linear(Compilation& compilation, std::span<const FusedGemm> gemms);

}  // namespace plait::cpu
