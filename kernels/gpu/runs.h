// Runs of neighbouring elements, which an item moves up to 16 bytes at a time.
#pragma once

#include <string_view>

#include "kernels/gpu/printer.h"

namespace plait::gpu::kernels {

/// How many elements one load gives.
inline int run_width(ir::DType dtype) { return 16 / static_cast<int>(ir::size_of(dtype)); }

/// Declares the struct `name`, whose member `each` has `width` elements, a power of 2. Its
/// functions are `read_name(from, n, step)`, which gives zeros past the first n, and
/// `write_name(to, n, step, run)`. They go element by element where the address is not aligned.
void declare_run(Printer& printer, std::string_view name, ir::DType dtype, int width);

}  // namespace plait::gpu::kernels
