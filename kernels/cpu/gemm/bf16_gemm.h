// The product of bf16 operands, with f32 sums. Each float of an operand holds two bf16 that follow
// each other in depth, so it is `gemm` at half the depth.
#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/gemm.h"

namespace plait::cpu {

/// Whether the rest of this file may be used: on AMD's processors from Zen 4 on. Intel's have the
/// instruction too, but run it no faster than f32. It is imitated for SSE2, so that the tests run
/// it on every x86 machine.
bool has_bf16_gemm();

/// Rounds a panel from `pack`, of even depth, to half as many floats.
void pair_panel(const float* panel, std::int64_t depth, float* pairs);

/// As `pack`, for a matrix of even depth, into half as many floats.
void pack_pairs(const MatrixView& matrix, Range panels, float* packed);

/// Rounds dense rows of `depth` floats for the left operand. An odd depth is padded with a zero.
void pair_rows(const float* rows, std::int64_t count, std::int64_t depth, float* pairs);

/// The depth and the left stride count pairs.
void bf16_gemm(const Gemm& product, Range rows, Range panels);

}  // namespace plait::cpu
