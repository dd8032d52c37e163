#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "plugins/sdk/backend/shared_weights.h"

namespace plait::cpu {

/// Packed weights, which a kernel keeps and never changes.
using Weights = std::shared_ptr<const float>;

/// Memory for a model's packed weights. Large ones lie side by side on huge pages, since every
/// request reads them all and would otherwise miss the TLB every 4 KiB.
class WeightStore {
 public:
  explicit WeightStore(sdk::SharedWeights shared = {}) : shared_(shared) {}
  ~WeightStore() { release_unused(); }
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;

  /// What `fill` writes, or another program's copy of that. It is aligned to a cache line, and
  /// valid even after the store is gone.
  Weights make(std::int64_t floats, const std::function<void(float*)>& fill);

 private:
  std::shared_ptr<std::byte> allocate(std::size_t bytes);
  /// Gives back the pages of weights that another program turned out to have.
  void release_unused();

  sdk::SharedWeights shared_;
  std::shared_ptr<std::byte> region_;
  std::size_t used_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace plait::cpu
