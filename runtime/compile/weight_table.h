#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "base/digest.h"
#include "plugins/sdk/backend/shared_weights.h"

namespace plait::core {

class Device;

/// The weights that one model's programs hold, by device and content. It keeps none alive. Any
/// thread may use it.
class WeightTable {
 public:
  /// The host's side of `sdk::WeightSharing`, for one call of a plugin.
  class Offer {
   public:
    Offer(WeightTable& table, const Device& device);
    Offer(const Offer&) = delete;
    Offer& operator=(const Offer&) = delete;

    const PlaitExtension* extension() const { return &sharing_.header; }

   private:
    using Held = sdk::WeightSharing::Held;
    static Held find_or_make(void* context, const void* bytes, std::size_t size,
                             Held (*make)(void*), void* arg) noexcept;

    WeightTable& table_;
    const Device& device_;
    sdk::WeightSharing sharing_;
  };

  /// Drops the entries of weights that no program holds any more.
  void prune();

 private:
  std::mutex mutex_;
  std::map<std::pair<const Device*, base::Digest::Sum>, std::weak_ptr<const std::byte>> weights_;
};

}  // namespace plait::core
