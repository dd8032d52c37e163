#pragma once

#include "plugins/cuda/queue.h"

namespace plait::cuda {

/// Runs a routine on made-up numbers, for one row or image and for several. Throws `internal` if
/// a result is wrong, and `unsupported` if it loses NaN. Returns whether it was row-wise, which no
/// vendor promises.
bool try_out(gpu::Driver& driver, const Routine& routine, const gpu::VendorMatMul& matmul);
bool try_out(gpu::Driver& driver, const Routine& routine,
             const gpu::VendorConvolution& convolution);

}  // namespace plait::cuda
