#pragma once

#include "kernels/gpu/chain.h"

namespace plait::gpu::kernels {

/// What a matmul or a convolution does with its sums: chain(relu(sum + bias + residual)). Only the
/// fused activation is part of the source.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  bool relu = false;
  /// Its first input is that value, and the others are literals. It may have no operations.
  Formula fused_activation;
};

/// Adds the buffers bias, residual and y, of S, and the epilogue's scalars. Returns statements that
/// finish the variable `sum` with bias[bias_at], and residual[at], and store it.
std::string print_epilogue(Printer& printer, const Epilogue& epilogue,
                           std::string_view target = "y[at]");
void add_epilogue(Grid& grid, const Epilogue& epilogue);

/// From sums x[rows, columns], the bias and the residual to y: after a vendor's routine.
Source finish_source(ir::DType dtype, const Epilogue& epilogue);
Grid finish_grid(ir::DType dtype, const Epilogue& epilogue, std::int64_t rows,
                 std::int64_t columns);

}  // namespace plait::gpu::kernels
