// Defines what matrix.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/gemm/matrix.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Blocks of 4 × 4 need only shuffles within 128 bits, which every target does at full speed.
constexpr std::int64_t kSide = 4;
/// Columns to a strip, whose source lines stay in the cache from one block of rows to the next.
constexpr std::int64_t kStripColumns = 16;

HWY_INLINE void transpose_block(const float* from, std::int64_t from_stride, float* to,
                                std::int64_t to_stride) {
  const hn::FixedTag<float, kSide> d;
  const auto a = hn::LoadU(d, from);
  const auto b = hn::LoadU(d, from + from_stride);
  const auto c = hn::LoadU(d, from + 2 * from_stride);
  const auto e = hn::LoadU(d, from + 3 * from_stride);
  const auto ac_low = hn::InterleaveLower(d, a, c);
  const auto ac_high = hn::InterleaveUpper(d, a, c);
  const auto be_low = hn::InterleaveLower(d, b, e);
  const auto be_high = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, ac_low, be_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, ac_low, be_low), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, ac_high, be_high), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, ac_high, be_high), d, to + 3 * to_stride);
}

void copy_any_matrix(const MatrixView& view, float* to, std::int64_t to_stride) {
  const auto [from, rows, columns, row_stride, column_stride] = view;
  if (columns == 0) return;
  if (column_stride == 1) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* source = from + row * row_stride;
      float* target = to + row * to_stride;
      for_each_vector(columns, [&](std::int64_t i, auto lanes)
                                   HWY_ATTR { lanes.store(lanes.load(source + i), target + i); });
    }
    return;
  }

  if (column_stride == 0) {
    for (std::int64_t row = 0; row < rows; ++row) {
      std::fill_n(to + row * to_stride, columns, from[row * row_stride]);
    }
    return;
  }

  const std::int64_t block_rows = row_stride == 1 ? rows / kSide * kSide : 0;
  const std::int64_t block_columns = columns / kSide * kSide;
  for (std::int64_t strip = 0; strip < block_columns; strip += kStripColumns) {
    const std::int64_t end = std::min(strip + kStripColumns, block_columns);
    for (std::int64_t row = 0; row < block_rows; row += kSide) {
      for (std::int64_t column = strip; column < end; column += kSide) {
        transpose_block(from + column * column_stride + row, column_stride,
                        to + row * to_stride + column, to_stride);
      }
    }
  }
  for (std::int64_t column = block_columns; column < columns; ++column) {
    for (std::int64_t row = 0; row < block_rows; ++row) {
      to[row * to_stride + column] = from[row + column * column_stride];
    }
  }
  for (std::int64_t row = block_rows; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      to[row * to_stride + column] = from[row * row_stride + column * column_stride];
    }
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(copy_any_matrix);

void copy_matrix(const MatrixView& from, float* to, std::int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(copy_any_matrix)(from, to, to_stride);
}

}  // namespace plait::cpu
#endif
