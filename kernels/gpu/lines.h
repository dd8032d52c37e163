// Kernels along one axis. A team of items shares each line, and its size depends only on
// the sizes within a row, so a row gets the same bits among any number of others.
#pragma once

#include <cstdint>

#include "graph/ir/op.h"
#include "kernels/gpu/printer.h"

namespace plait::gpu::kernels {

/// A tensor [outer, length, inner], whose lines run along the middle axis.
struct Lines {
  /// Those of the axes from `first` up to `end`.
  static Lines along(Extents extents, std::size_t first, std::size_t end);

  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

/// From x to y.
Source softmax_source(ir::DType dtype);
/// From x to y: `cumsum`, `cumprod` or `log_cumsum_exp`.
Source scan_source(ir::DType dtype, ir::Op op);
/// For these two.
Grid lines_grid(const Lines& lines);

/// From x, the scale and the shift to y: `layer_norm` or `rms_norm`, with `operands` of the three.
Source norm_source(ir::DType dtype, ir::Op op);
Grid norm_grid(const Lines& lines, ir::DType dtype, double epsilon, int operands);

/// From x[outer, length, inner] to the positions y[outer, count]. It reads x `count` times.
Source top_source(ir::DType dtype);
Grid top_grid(const Lines& words, std::int64_t count, bool largest);

/// One pass of a reduction, which leaves [outer, `pieces_of`, inner]. The first reads x and the
/// last writes y; in between, totals of `sum_type` go from one buffer to another. The buffers are
/// x, those two, and y.
struct Pass {
  Lines lines;
  bool is_first = false;
  bool is_last = false;
  /// How many elements a mean has.
  std::int64_t terms = 0;
};
Source reduce_source(ir::DType dtype, ir::Op op);
std::int64_t pieces_of(const Lines& lines);
Grid reduce_grid(const Pass& pass);

}  // namespace plait::gpu::kernels
