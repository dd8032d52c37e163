#include "kernels/cpu/gemm/gemm_kernels.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/gemm/bf16_gemm.h"

namespace plait::cpu {
namespace {

// The fastest of each type first.
constexpr auto kKernels = std::to_array<GemmKernel>({
    {GemmType::bf16, "bf16 ", has_bf16_gemm, 2, pair_panel, pair_rows, bf16_gemm},
    {GemmType::f32, "", [] { return true; }, 1, nullptr, nullptr, gemm},
});

}  // namespace

void GemmKernel::pack(const MatrixView& matrix, float* packed) const {
  if (convert_panel == nullptr) return cpu::pack(matrix, {0, panel_count(matrix.columns)}, packed);
  const std::int64_t width = panel_width();
  const std::int64_t floats = packed_k(matrix.rows) * width;
  std::vector<float> panel(static_cast<std::size_t>(floats * terms));
  for (std::int64_t first = 0; first < matrix.columns; first += width, packed += floats) {
    MatrixView strip = matrix;
    strip.data += first * matrix.column_stride;
    strip.columns = std::min(width, matrix.columns - first);
    cpu::pack(strip, {0, 1}, panel.data());
    convert_panel(panel.data(), round_up(matrix.rows, terms), packed);
  }
}

const GemmKernel& gemm_kernel(GemmType type) {
  const auto* found = std::ranges::find_if(kKernels, [&](const GemmKernel& kernel) {
    return kernel.type == type && kernel.is_supported();
  });
  return found != kKernels.end() ? *found : gemm_kernel(GemmType::f32);
}

}  // namespace plait::cpu
