#include "plugins/sdk/workspace.h"

#include <algorithm>

#include "base/pages.h"
#include "plugins/sdk/device.h"

namespace plait::sdk {

std::byte* Arena::reserve(std::size_t bytes) {
  if (!memory_ || bytes > capacity_) {
    // Pages that are never touched cost nothing, and the slack keeps slow growth from reallocating.
    const std::size_t capacity = std::max(bytes, std::min(2 * capacity_, bytes + (32 << 20)));
    memory_.reset();
    capacity_ = 0;
    memory_ = device_ != nullptr ? device_->allocate(capacity) : base::allocate_pages(capacity);
    capacity_ = capacity;
  }
  recent_peak_ = std::max(recent_peak_, bytes);
  return memory_.get();
}

void Arena::trim() {
  constexpr std::size_t kLarge = 256 << 20;
  if (capacity_ > kLarge && recent_peak_ < capacity_ / 8) {
    memory_.reset();
    capacity_ = 0;
  }
  recent_peak_ = 0;
}

}  // namespace plait::sdk
