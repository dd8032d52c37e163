// The loops of a matmul. Each computes the tile at `top` and `left`, in sums of type A.
// `FIND_ROW(row, number)` fills in a `Row`. After `FIND_TAP(number)`, its elements start at
// a[row.at + tap_at] if `IS_INSIDE(row)`, and else are zeros. `finish` is statements that store the
// `sum` for `row_number` and `column`.
#pragma once

#include <string_view>

#include "kernels/gpu/matmul.h"

namespace plait::gpu::kernels {

/// For a GPU: slabs of both operands go through local memory.
void print_shared_matmul(Printer& printer, const MatmulForm& form, Tile tile,
                         std::string_view finish);

/// For a CPU: the sums of a few rows stay in vector registers, two for each.
void print_vector_matmul(Printer& printer, const MatmulForm& form, Tile tile,
                         std::string_view finish);
Tile vector_tile(const Traits& traits, ir::DType dtype);

}  // namespace plait::gpu::kernels
