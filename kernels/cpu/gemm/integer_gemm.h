// The matmul of 8-bit rows and 8-bit weights. Its sums are exact in i32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/gemm/gemm.h"

namespace plait::cpu {

/// A dense matrix [K, columns] of i8 or u8, with a scale and a zero point for each column.
struct IntegerMatrix {
  const std::uint8_t* quants = nullptr;
  const std::uint8_t* zeros = nullptr;
  const float* scales = nullptr;
  bool is_signed = true;
  std::int64_t size_k = 0;
  std::int64_t columns = 0;
};

/// How many products each lane of a sum takes at once. Both operands must be in the same form.
enum class IntegerForm : std::uint8_t { pairs, quads };

/// Quads, which are faster, unless this CPU's instruction for them could saturate.
IntegerForm fastest_form(const IntegerMatrix& matrix);

/// The bytes of a packed matrix. Its panels are `panel_width()` wide.
std::int64_t packed_integer_bytes(std::int64_t size_k, std::int64_t columns);
/// `packed` must be aligned for floats, as must `quantized` below.
void pack_integers(IntegerForm form, const IntegerMatrix& matrix, std::byte* packed);

/// Rows of floats, each with a scale and a zero point for u8, side by side.
struct RowsToQuantize {
  const float* data = nullptr;
  std::int64_t size_k = 0;
  const float* row_qparams = nullptr;
  /// The floats from one row's qparams to the next: 2, or 0 if they share them.
  std::int64_t qparams_stride = 0;
};

std::int64_t quantized_row_bytes(IntegerForm form, std::int64_t size_k);
void quantize_rows(IntegerForm form, const RowsToQuantize& from, std::byte* quantized, Range rows);

/// Whether no column has a zero point, as most tools quantise weights.
bool is_symmetric(const IntegerMatrix& matrix);

/// Rows that are quantised already.
struct ByteRows {
  const std::uint8_t* data = nullptr;
  std::int64_t stride = 0;
  Qparams qparams;
};

/// Makes of them what `quantize_rows` would.
void stage_rows(IntegerForm form, const ByteRows& from, std::int64_t size_k, std::byte* quantized,
                Range rows);

/// The rest of an epilogue that ends in bytes. Its sums have their bias.
struct Requantization {
  struct Stage {
    Bounds bounds;
    Qparams qparams;
  };

  /// The sums are clamped and quantised.
  Stage sums;
  /// Then a residual with these qparams may be added, and the total goes through the same.
  std::optional<Qparams> residual;
  Stage total;
};

/// output = epilogue(left × right), dequantised. The output is dense, and may be the residual.
struct IntegerGemm {
  const std::byte* left = nullptr;   ///< From `quantize_rows`.
  const std::byte* right = nullptr;  ///< From `pack_integers`.
  std::int64_t size_k = 0;
  std::int64_t columns = 0;
  float* output = nullptr;
  Epilogue epilogue;

  /// Read in place if `left` is null. That takes quads, a symmetric matrix, and rows that can be
  /// read up to a multiple of 4.
  ByteRows byte_rows;
  /// If it is set, these two take the place of the output and of all the epilogue but its bias.
  const Requantization* requantization = nullptr;
  const std::uint8_t* byte_residual = nullptr;
  std::uint8_t* byte_output = nullptr;
};

void integer_gemm(IntegerForm form, const IntegerGemm& problem, Range rows, Range panels);

}  // namespace plait::cpu
