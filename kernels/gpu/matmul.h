// Matmuls, and convolutions as implicit GEMMs, whose im2col is never stored. Every tile adds
// an element's terms in order with fused multiply-adds, so all tiles give the same bits.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/gpu/layout.h"
#include "kernels/gpu/window.h"

namespace plait::gpu::kernels {

/// What the source of a matmul depends on.
struct MatmulForm {
  ir::DType dtype = ir::DType::f32;
  /// Of b: `dtype`, or for f32 a 16-bit type.
  ir::DType weights = dtype;
  /// For a convolution, how many axes its window has.
  int window_axes = 0;
  int batch_rank = 0;
  /// Whether the operand lies column after column. It is read in that order.
  bool a_transposed = false;
  bool b_transposed = false;
  Epilogue epilogue;
};

/// y[rows, columns] = a[rows, taps × K] · b, for each of a batch. A matrix has one tap.
struct Matmul {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t size_k = 0;
  std::int64_t taps = 1;
  /// With the strides of a, b, y and the bias.
  Layout batch{{}, {{}, {}, {}, {}}};
  /// From one row, or pixel, to the next, and from one element of it to the next.
  std::int64_t a_row = 0;
  std::int64_t a_step = 1;
  std::int64_t b_row = 0;
  std::int64_t b_step = 1;
  std::int64_t y_row = 0;
  Window window;
};

/// The part of y that one work-group computes.
struct Tile {
  int rows;
  int columns;
};

/// The tiles to build, largest first. `columns` is the most that the matmuls can have.
std::vector<Tile> tiles_for(const Traits& traits, ir::DType dtype, std::int64_t columns);
/// The largest that is well filled and leaves no compute unit idle.
std::size_t choose_tile(const Traits& traits, std::span<const Tile> tiles, const Matmul& matmul);

/// Its buffers are a, b and the epilogue's.
Source matmul_source(const MatmulForm& form, Tile tile);
Grid matmul_grid(const MatmulForm& form, Tile tile, const Matmul& matmul);

}  // namespace plait::gpu::kernels
