#pragma once

#include <memory>
#include <span>

#include "plugins/cuda/context.h"
#include "plugins/gpu/driver.h"

namespace plait::cuda {

struct Kernel final : gpu::Program {
  gpu::Owned<CUmodule> module;
  /// See `with_entries`.
  CUfunction one = nullptr;
  CUfunction many = nullptr;
  int group_size = 1;
};

/// A queue, as a vendor's routine sees it.
struct Lane {
  Context context;
  /// The libraries' handles.
  sdk::Workspace workspace;
  gpu::Owned<CUstream> stream;
};

/// The buffers of a `gpu::Routine`.
struct Operands {
  void* x;
  void* w;
  void* bias;
  void* residual;
  void* y;
};

class Routine : public gpu::Program {
 public:
  /// The context is current, and the stream may be capturing once the same call has run before.
  virtual void enqueue(Lane& lane, const Operands& operands,
                       std::span<const std::int64_t> scalars) const = 0;
};

inline std::array<std::int64_t, 2> output_image(const gpu::VendorConvolution& shape,
                                                std::array<std::int64_t, 2> image) {
  for (const int axis : {0, 1}) {
    const std::int64_t reach = (shape.window[axis] - 1) * shape.dilations[axis] + 1;
    image[axis] = (image[axis] + 2 * shape.pads[axis] - reach) / shape.strides[axis] + 1;
  }
  return image;
}

/// These throw `unsupported` where the library has no algorithm, and `unavailable` if it is
/// missing.
std::shared_ptr<const Routine> blas_routine(const Context& context, const gpu::VendorMatMul& matmul,
                                            bool tf32);
std::shared_ptr<const Routine> dnn_routine(const gpu::VendorConvolution& convolution, bool tf32);

std::unique_ptr<gpu::DriverQueue> create_queue(const Context& context);

}  // namespace plait::cuda
