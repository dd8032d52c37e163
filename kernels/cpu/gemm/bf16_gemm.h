// The matmul of bf16 operands, with f32 sums. Each float of an operand holds two bf16 that follow
// each other along K, so it is `gemm` at half K.
#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/gemm.h"

namespace plait::cpu {

/// Whether the rest of this file may be used: on AMD's CPUs from Zen 4 on. Intel's have the
/// instruction too, but run it no faster than f32. It is imitated for SSE2, so that the tests run
/// it on every x86 machine.
bool has_bf16_gemm();

/// Rounds a panel from `pack`, of even K, to half as many floats.
void pair_panel(const float* panel, std::int64_t size_k, float* pairs);

/// Rounds dense rows of `size_k` floats for the left operand. An odd K is padded with a zero.
void pair_rows(const float* rows, std::int64_t count, std::int64_t size_k, float* pairs);

/// K and the left stride count pairs.
void bf16_gemm(const Gemm& problem, Range rows, Range panels);

}  // namespace plait::cpu
