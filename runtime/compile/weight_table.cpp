#include "runtime/compile/weight_table.h"

#include <exception>

namespace plait::core {

WeightTable::Offer::Offer(WeightTable& table, const Device& device)
    : table_(table),
      device_(device),
      sharing_{
          {sizeof(sdk::WeightSharing), nullptr, sdk::WeightSharing::kKind}, this, find_or_make} {}

WeightTable::Offer::Held WeightTable::Offer::find_or_make(void* context, const void* bytes,
                                                          std::size_t size, Held (*make)(void*),
                                                          void* arg) noexcept try {
  const auto& self = *static_cast<const Offer*>(context);
  base::Digest digest;
  digest.add({static_cast<const char*>(bytes), size});
  const std::lock_guard lock(self.table_.mutex_);
  std::weak_ptr<const std::byte>& entry = self.table_.weights_[{&self.device_, digest.sum()}];
  ir::Bytes weights = entry.lock();
  if (!weights) {
    const auto [address, hold] = make(arg);
    if (address == nullptr) return {};
    entry = weights = sdk::held(address, hold);
  }
  return {weights.get(), sdk::hold_on(weights)};
} catch (const std::exception&) {
  return {};
}

void WeightTable::prune() {
  const std::lock_guard lock(mutex_);
  std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace plait::core
