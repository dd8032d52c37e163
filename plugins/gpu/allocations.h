#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "plugins/gpu/driver.h"

namespace plait::gpu {

/// Allocates through a driver, and knows which allocation an address lies in. Any thread may use
/// it, and the memory may outlive it.
class Allocations {
 public:
  explicit Allocations(Driver& driver) : driver_(driver) {}

  /// `bytes` is not 0.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);
  /// For memory from elsewhere, no bytes at that address.
  std::span<const std::byte> around(const void* address) const;

 private:
  struct Live {
    std::mutex mutex;
    std::map<const std::byte*, std::size_t> sizes;
  };

  Driver& driver_;
  const std::shared_ptr<Live> live_ = std::make_shared<Live>();
};

}  // namespace plait::gpu
