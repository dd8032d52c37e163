// Kernels whose indices are elements of a tensor. Each ends its buffers with a `FaultRecord` and
// its scalars with the tag, which the grids below leave out.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/ir/op.h"
#include "kernels/gpu/lines.h"
#include "kernels/gpu/printer.h"

namespace plait::gpu::kernels {

/// Adds that buffer, the scalar `size` and the tag. `CHECKED(index)` then counts an index from the
/// start of an axis of that size, or reports it and gives -1.
void add_index_checks(Printer& printer);

/// From x[outer, length, inner] and the indices to y[outer, picks, inner].
Source gather_source(ir::DType dtype, ir::DType index);
Grid gather_grid(ir::DType dtype, const Lines& x, std::int64_t picks);

/// From the indices and updates[picks, inner] into y[size, inner]. Without `combine`, they replace.
Source scatter_source(ir::DType dtype, std::optional<ir::Op> combine);
Grid scatter_grid(const Traits& traits, std::int64_t size, std::int64_t inner, std::int64_t picks);

}  // namespace plait::gpu::kernels
