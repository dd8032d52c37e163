// Defines what gemm.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

void multiply(const Gemm& problem, Range rows, Range panels) {
  multiply_blocks<false>(problem, rows, panels);
}

std::int64_t target_panel_width() { return kPanelWidth; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(target_panel_width);

std::int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(target_panel_width)(); }

std::int64_t panel_count(std::int64_t columns) { return ceil_div(columns, panel_width()); }

std::int64_t packed_size(std::int64_t size_k, std::int64_t columns) {
  return size_k * round_up(columns, panel_width());
}

void pack(const MatrixView& matrix, Range panels, float* packed) {
  if (matrix.rows == 0) return;
  const std::int64_t width = panel_width();
  for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const std::int64_t columns = std::min(width, matrix.columns - panel * width);
    float* to = packed + panel * matrix.rows * width;
    if (columns < width) std::fill_n(to, matrix.rows * width, 0.0F);
    copy_matrix({.data = matrix.data + panel * width * matrix.column_stride,
                 .rows = matrix.rows,
                 .columns = columns,
                 .row_stride = matrix.row_stride,
                 .column_stride = matrix.column_stride},
                to, width);
  }
}

void gemm(const Gemm& problem, Range rows, Range panels) {
  HWY_DYNAMIC_DISPATCH(multiply)(problem, rows, panels);
}

}  // namespace plait::cpu
#endif
