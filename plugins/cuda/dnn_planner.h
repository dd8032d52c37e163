#pragma once

#include <optional>

#include "plugins/cuda/descriptors.h"
#include "plugins/cuda/queue.h"

namespace plait::cuda::dnn {

using Sizes = std::array<std::int64_t, 4>;
using Image = std::array<std::int64_t, 2>;

/// The tensors' ids. From `inner` on they lie between the nodes.
enum Id : std::uint8_t { x = 1, w, bias, residual, y, inner };

struct Engine {
  std::int64_t index = 0;
  std::vector<std::pair<int, std::int64_t>> knobs;
};

struct Plan {
  Descriptors parts;
  /// Null if the engine cannot run the shape.
  Handle handle = nullptr;
  std::int64_t workspace_bytes = 0;
};

/// cuDNN wants a plan for each shape, but lets all shapes have one engine with the same
/// settings. So an image's sums keep their order, and the engine that is tried is the one that
/// runs.
class Planner {
 public:
  Planner(const gpu::VendorConvolution& convolution, bool tf32)
      : shape_(convolution), may_use_tensor_cores_(tf32 || convolution.dtype != ir::DType::f32) {}

  const gpu::VendorEpilogue& epilogue() const { return shape_.epilogue; }
  Sizes input(std::int64_t batch, Image image) const {
    return {batch, shape_.channels, image[0], image[1]};
  }
  Sizes output(std::int64_t batch, Image image) const {
    const Image sizes = output_image(shape_, image);
    return {batch, shape_.filters, sizes[0], sizes[1]};
  }
  std::int64_t bytes(const Sizes& sizes) const {
    return static_cast<std::int64_t>(ir::byte_count(shape_.dtype, sizes));
  }

  /// One that takes a lone image of the trial's sizes. Throws `unsupported` if there is none.
  Engine choose(Handle handle) const;
  Plan plan_for(Handle handle, const Engine& engine, std::int64_t batch, Image image) const;

 private:
  Handle tensor(Descriptors& parts, std::int64_t id, const Sizes& sizes) const;
  Handle graph(Descriptors& parts, Handle handle, std::int64_t batch, Image image) const;
  std::optional<Engine> acceptable(Handle configuration) const;

  gpu::VendorConvolution shape_;
  bool may_use_tensor_cores_;
};

}  // namespace plait::cuda::dnn
