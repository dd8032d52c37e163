// Matmuls by quantised weights, which are read as they lie in a file: for each column, blocks of
// unsigned fields with a scale and a zero point.
//
// An item loads a chunk of up to 16 bytes of a column at a time, and dequantises it in registers.
// The chunks of a column are dealt out to several items, whose sums are then added in order. How
// many there are depends on the weights alone, so a row gets the same bits in any tile.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/gpu/epilogue.h"

namespace plait::gpu::kernels {

/// The sizes of w[columns, blocks, block_bytes].
struct PackedWeights {
  std::int64_t columns = 0;
  std::int64_t blocks = 0;
  std::int64_t block_bytes = 0;
  int bits = 8;
  /// Otherwise one zero point serves all blocks.
  bool has_zeros = true;
};

struct PackedForm {
  /// Of x and y.
  ir::DType dtype = ir::DType::f32;
  ir::DType scale = ir::DType::f32;
  ir::DType zero = ir::DType::u8;
  PackedWeights weights;
  /// How many of a column's fields are not padding.
  std::int64_t size_k = 0;
  /// Whether x comes from `steps_source`. Then a column is one block, the sums are exact, and each
  /// row is scaled by its qparams.
  bool sums_integers = false;
  Epilogue epilogue;
};

/// The rows of a work-group, and the columns of each of its items.
struct PackedTile {
  int rows;
  int columns;
};

/// The first reads the weights for one row, and the last dequantises each for many.
inline constexpr std::array<PackedTile, 3> kPackedTiles{{{1, 1}, {4, 1}, {8, 2}}};
std::size_t choose_packed_tile(std::int64_t rows);

/// Its buffers are x, w, the scales, the zero points, the qparams and the epilogue's. The qparams
/// of neighbouring rows lie `qparams_row` apart.
Source packed_source(const PackedForm& form, PackedTile tile);
Grid packed_grid(const PackedForm& form, PackedTile tile, std::int64_t rows,
                 std::int64_t qparams_row = 0);

/// From f32 x[rows, size_k] and the qparams to f32 y[rows, width]: how many steps each quantised
/// element is from the zero point, and then zeros.
Source steps_source();
Grid steps_grid(std::int64_t rows, std::int64_t size_k, std::int64_t width,
                std::int64_t qparams_row);

}  // namespace plait::gpu::kernels
