#pragma once

#include <cstdint>

namespace plait::cpu {

/// A matrix as it lies in memory. Strides count floats, and may be zero or negative.
struct MatrixView {
  const float* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
};

/// Copies a matrix into dense rows that start `to_stride` apart. It uses vectors where the source
/// is dense along either axis, so it is also the transposition.
void copy_matrix(const MatrixView& from, float* to, std::int64_t to_stride);

}  // namespace plait::cpu
