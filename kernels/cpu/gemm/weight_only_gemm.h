// The matmul of f32 rows and weight-only quantised or 16-bit weights, which are widened as it goes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/gemm/gemm.h"

namespace plait::cpu {

enum class Encoding : std::uint8_t { f16, bf16, u2, u4, u8 };

/// The form of a matrix [K, columns]. In the integer encodings each block of a column has a
/// scale and a zero point, and takes a whole number of 32-bit words.
struct WeightOnlyLayout {
  Encoding encoding = Encoding::f16;
  std::int64_t size_k = 0;
  std::int64_t columns = 0;
  std::int64_t blocks = 0;
  std::int64_t block_words = 0;
  /// Whether the zero points are floats, not bytes.
  bool real_zeros = false;
};

/// Real weights are given row after row. Integers are given as [columns, blocks, words], their
/// fields lowest first, with scales and zero points [columns, blocks].
struct WeightOnlySource {
  const std::byte* weights = nullptr;
  const float* scales = nullptr;
  const void* zeros = nullptr;
};

/// The matrix is packed into strips of this many panels.
std::int64_t strip_panels();
std::int64_t packed_weight_only_bytes(const WeightOnlyLayout& layout);
/// `packed` must be aligned for floats.
void pack_weight_only(const WeightOnlyLayout& layout, const WeightOnlySource& source,
                      std::byte* packed);

/// output = epilogue(left × right). Both are dense, and the output may be the residual.
struct WeightOnlyGemm {
  const float* left = nullptr;
  const std::byte* right = nullptr;  ///< Packed.
  WeightOnlyLayout layout;
  float* output = nullptr;
  Epilogue epilogue;
};

/// The scratch memory that `weight_only_gemm` needs for up to that many rows.
std::int64_t weight_only_scratch_floats(const WeightOnlyLayout& layout, std::int64_t rows);

/// As in `gemm`, a row has the same bits whatever the ranges are.
void weight_only_gemm(const WeightOnlyGemm& problem, Range rows, Range strips, float* scratch);

}  // namespace plait::cpu
