#pragma once

#include <string>
#include <vector>

#include "kernels/gpu/printer.h"

namespace plait::gpu::kernels {

/// A walk over some axes in row-major order, and each operand's strides along them.
struct Layout {
  /// Drops the axes of size 1, and joins neighbours that every operand has in one piece.
  Layout merged() const;

  Sizes sizes;
  std::vector<Sizes> strides;
};

/// The strides of a dense tensor that is broadcast to `rank` axes: 0 where it has one element.
Sizes broadcast_strides(Extents extents, std::size_t rank);

/// How many axes to print for a walk of `rank`. Most walks get the same, and so share programs.
int printed_rank(int rank);

/// Adds the parameters of a layout. Returns statements that use up the variable `rest`, a position
/// in the walk, and define NAME_at for each operand.
std::string print_layout(Printer& printer, int rank, const std::vector<std::string>& operands);
void add_layout(Grid& grid, int rank, const Layout& layout);

/// For a `map_printer` whose items each take a run of up to `width` places along the innermost axis
/// of a layout. Returns statements that define, from the item's number i: `first`, the run's
/// position in the walk; `n`, how many places are left in that line; NAME_at; and the stride
/// NAME_step.
std::string print_runs(Printer& printer, int rank, int width,
                       const std::vector<std::string>& operands);
Grid runs_grid(int rank, int width, const Layout& layout);

}  // namespace plait::gpu::kernels
