#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace plait::cpu {

/// Packed weights, which a kernel keeps and never changes.
using Weights = std::shared_ptr<const float>;

/// Memory for a model's packed weights. Large ones lie side by side on huge pages, since every
/// request reads them all and would otherwise miss the TLB every 4 KiB.
class WeightStore {
 public:
  /// Uninitialised, aligned to a cache line, and valid even after the store is gone.
  std::shared_ptr<float> allocate(std::int64_t floats);

 private:
  std::shared_ptr<std::byte> region_;
  std::size_t used_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace plait::cpu
