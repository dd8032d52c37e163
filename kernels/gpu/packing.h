#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/gpu/printer.h"

namespace plait::gpu::kernels {

/// The right operands of matmuls, rewritten as [batch, panels, taps, K, width]. Zeros fill the
/// last panel. More follow, aligned and enough for a convolution to read as a pixel of padding,
/// even in a type of twice the size.
struct Packing {
  struct Axis {
    std::int64_t size = 1;
    /// In the source.
    std::int64_t stride = 0;
  };

  /// How many elements each of the batch has, and all have.
  std::int64_t each() const;
  std::int64_t zeros() const { return ceil_div(batch.size * each(), 4) * 4; }
  std::int64_t total() const { return zeros() + 2 * size_k.size; }

  Axis batch;
  Axis taps;
  Axis size_k;
  Axis columns;
  std::int64_t width = 1;
};

/// Packs a constant on the host.
std::shared_ptr<std::byte> pack(const Packing& packing, ir::DType dtype, const std::byte* source);

/// From x to y.
Source pack_source(const Traits& traits, ir::DType dtype);
Grid pack_grid(const Packing& packing);

}  // namespace plait::gpu::kernels
