// The matmul in integers of f32 rows and weights that are quantised in blocks, as MatMulNBits
// allows with accuracy_level 4. Each block of a row is rounded to 8 bits, on a scale of its own.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/gemm/gemm.h"

namespace plait::cpu {

/// Up to here a block's sum fits in 32 bits.
inline constexpr std::int64_t kLargestBlock = 1 << 15;

/// How rows are cut. Matrices that agree in it can share their rounded rows.
struct Blocks {
  std::int64_t size_k = 0;
  /// A multiple of 8.
  std::int64_t size = 0;

  std::int64_t count() const { return ceil_div(size_k, size); }
};

/// Unsigned fields [columns, blocks, size], lowest first, with scales and zero points
/// [columns, blocks].
struct BlockMatrix {
  Blocks blocks;
  std::int64_t columns = 0;
  /// 4 or 8.
  int bits = 4;
  const std::uint8_t* fields = nullptr;
  const float* scales = nullptr;
  const std::uint8_t* zeros = nullptr;
};

/// The form of a packed matrix. Decoding takes as long as reading it, so it is kept small.
struct BlockLayout {
  Blocks blocks;
  std::int64_t columns = 0;
  int bits = 4;
  /// Only where `has_half_scales`.
  bool half_scales = false;
  /// Whether it has no zero points. Only where `is_symmetric`.
  bool symmetric = false;
};

/// Whether f16 holds every scale exactly.
bool has_half_scales(const BlockMatrix& matrix);
/// Whether every zero point is the middle of the fields' range.
bool is_symmetric(const BlockMatrix& matrix);

std::int64_t packed_block_bytes(const BlockLayout& layout);
/// `packed` must be aligned for floats.
void pack_blocks(const BlockLayout& layout, const BlockMatrix& matrix, std::byte* packed);

std::int64_t rounded_row_floats(Blocks blocks);
void round_rows(Blocks blocks, const float* left, std::int64_t rows, float* rounded);

/// output = epilogue(left × right). Both are dense, and the output may be the residual.
struct BlockGemm {
  const float* left = nullptr;
  const float* rounded = nullptr;    ///< From `round_rows`.
  const std::byte* right = nullptr;  ///< From `pack_blocks`.
  BlockLayout layout;
  float* output = nullptr;
  Epilogue epilogue;
};

/// The panels are `panel_width()` wide. A row has the same bits whatever the others are.
void block_gemm(const BlockGemm& problem, std::int64_t rows, Range panels);

}  // namespace plait::cpu
