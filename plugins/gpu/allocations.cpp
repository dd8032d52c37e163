#include "plugins/gpu/allocations.h"

#include "plugins/gpu/library.h"

namespace plait::gpu {

std::shared_ptr<std::byte> Allocations::allocate(std::size_t bytes) {
  const std::shared_ptr<std::byte> memory = driver_.allocate(bytes);
  std::shared_ptr<std::byte> listed = own(memory.get(), [memory, live = live_](std::byte* start) {
    const std::lock_guard lock(live->mutex);
    live->sizes.erase(start);
  });
  const std::lock_guard lock(live_->mutex);
  live_->sizes[memory.get()] = bytes;
  return listed;
}

std::span<const std::byte> Allocations::around(const void* address) const {
  const auto* at = static_cast<const std::byte*>(address);
  const std::lock_guard lock(live_->mutex);
  const auto after = live_->sizes.upper_bound(at);
  if (after == live_->sizes.begin()) return {at, 0};
  const auto [start, bytes] = *std::prev(after);
  return at <= start + bytes ? std::span(start, bytes) : std::span(at, 0);
}

}  // namespace plait::gpu
