// The matmuls of real numbers by packed constants. Steps know them only through this table, so a
// new type or instruction set is one more entry in it.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/cpu/gemm/gemm.h"

namespace plait::cpu {

enum class GemmType : std::uint8_t { f32, bf16 };

struct GemmKernel {
  /// The floats of an operand that hold `size_k` terms of a sum. Zeros fill the last.
  [[nodiscard]] std::int64_t packed_k(std::int64_t size_k) const { return ceil_div(size_k, terms); }

  /// As `cpu::pack`, into `packed_size(packed_k(rows), columns)` floats.
  void pack(const MatrixView& matrix, float* packed) const;

  GemmType type = GemmType::f32;
  /// Starts the names of its steps.
  std::string_view prefix;
  bool (*is_supported)() = nullptr;
  /// How many terms along K each float of an operand holds.
  std::int64_t terms = 1;
  /// Both are null if the operands stay f32. The first converts a panel from `cpu::pack`, whose K
  /// is a multiple of `terms`, and the second dense rows of the left operand.
  void (*convert_panel)(const float* panel, std::int64_t size_k, float* converted) = nullptr;
  void (*convert_rows)(const float* rows, std::int64_t count, std::int64_t size_k,
                       float* converted) = nullptr;
  /// K and the left stride count floats.
  void (*multiply)(const Gemm& problem, Range rows, Range panels) = nullptr;
};

/// The first entry for that type that this CPU can run, or else the first for f32.
const GemmKernel& gemm_kernel(GemmType type);

}  // namespace plait::cpu
