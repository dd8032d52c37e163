#include "plugins/sdk/executor/workspace.h"

#include <algorithm>

#include "base/memory.h"
#include "plugins/sdk/backend/device.h"

namespace plait::sdk {
namespace {

/// The heap would keep a large arena after it has grown or been dropped.
std::shared_ptr<std::byte> allocate_on_host(std::size_t bytes) {
  constexpr std::size_t kLarge = 2 << 20;
  return base::allocate_pages(bytes, bytes < kLarge ? base::Pages::heap : base::Pages::mapped);
}

}  // namespace

Arena::Arena(DeviceMemory* device)
    : device_(device),
      charge_(base::Use::requests, 0, device != nullptr ? device->ledger : base::host_ledger()) {}

std::byte* Arena::reserve(std::size_t bytes) {
  if (!memory_ || bytes > capacity_) {
    // The slack keeps slow growth from reallocating. On the host it takes nothing until it is used.
    const std::size_t capacity = std::max(bytes, std::min(2 * capacity_, bytes + (32 << 20)));
    memory_.reset();
    capacity_ = 0;
    try {
      charge_.resize(device_ != nullptr ? capacity : bytes);
      memory_ = device_ != nullptr ? device_->allocate(capacity) : allocate_on_host(capacity);
    } catch (...) {
      release();
      throw;
    }
    capacity_ = capacity;
  }
  if (bytes > charge_.bytes()) charge_.resize(bytes);
  recent_peak_ = std::max(recent_peak_, bytes);
  return memory_.get();
}

void Arena::trim() {
  constexpr std::size_t kLarge = 256 << 20;
  if (capacity_ > kLarge && recent_peak_ < capacity_ / 8) release();
  recent_peak_ = 0;
}

void Arena::release() {
  memory_.reset();
  capacity_ = 0;
  charge_.force(0);
}

}  // namespace plait::sdk
