#pragma once

#include <memory>
#include <span>
#include <vector>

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
  /// Device memory for the routine that is being queued, aligned to 256 bytes.
  std::byte* scratch(std::size_t bytes);

  Context context;
  /// The libraries' handles.
  sdk::Workspace workspace;
  gpu::Owned<CUstream> stream;
  /// Each has at least twice the bytes of the one before. All are kept, since queued commands and
  /// graphs refer to them.
  std::vector<std::shared_ptr<std::byte>> scratches;
  std::size_t scratch_bytes = 0;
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
  bool is_routine() const final { return true; }
  /// The context is current, and the stream may be capturing once the same call has run before.
  virtual void enqueue(Lane& lane, const Operands& operands,
                       std::span<const std::int64_t> scalars) const = 0;
  /// As in `gpu::Routine`. Any thread may ask.
  virtual bool takes(std::span<const std::int64_t> /*scalars*/) const { return true; }
};

inline std::array<std::int64_t, 2> output_image(const gpu::VendorConvolution& shape,
                                                std::array<std::int64_t, 2> image) {
  for (const int axis : {0, 1}) {
    const std::int64_t reach = (shape.window[axis] - 1) * shape.dilations[axis] + 1;
    image[axis] = (image[axis] + 2 * shape.pads[axis] - reach) / shape.strides[axis] + 1;
  }
  return image;
}

/// An image that a convolution takes: where its sizes vary, one with `steps` more outputs than the
/// window needs.
inline std::array<std::int64_t, 2> sample_image(const gpu::VendorConvolution& shape,
                                                std::int64_t steps) {
  std::array<std::int64_t, 2> image = shape.image;
  for (const int axis : {0, 1}) {
    if (image[axis] == 0)
      image[axis] = shape.window[axis] * shape.dilations[axis] + steps * shape.strides[axis];
  }
  return image;
}

/// Of the image in a trial.
inline constexpr std::int64_t kTrialSteps = 6;

/// Routines to try, the most wanted first.
using Candidates = std::vector<std::shared_ptr<const Routine>>;

/// These two throw `unsupported` where the library has no algorithm, and `unavailable` if it is
/// missing.
Candidates blas_routines(const Context& context, int capability, const gpu::VendorMatMul& matmul,
                         bool tf32);

namespace dnn {
struct Adviser;
}
/// A device's routines share the `adviser`, which the first call makes.
Candidates dnn_routines(const Context& context, std::shared_ptr<dnn::Adviser>& adviser,
                        const gpu::VendorConvolution& convolution, bool tf32);

std::unique_ptr<gpu::DriverQueue> create_queue(const Context& context);

}  // namespace plait::cuda
