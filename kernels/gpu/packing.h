#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/gpu/layout.h"

namespace plait::gpu::kernels {

/// The right operands of matmuls, rewritten as [batch, taps, K, columns].
struct Packing {
  struct Axis {
    std::int64_t size = 1;
    /// In the source.
    std::int64_t stride = 0;
  };

  /// How many elements each of the batch has, and all have.
  std::int64_t each() const { return taps.size * size_k.size * columns.size; }
  std::int64_t total() const { return batch.size * each(); }

  Axis batch;
  Axis taps;
  Axis size_k;
  Axis columns;
};

/// Packs a constant on the host.
std::shared_ptr<std::byte> pack(const Packing& packing, ir::DType dtype, const std::byte* source);

/// The walk of a copy that packs on the device.
Layout layout_of(const Packing& packing);

}  // namespace plait::gpu::kernels
