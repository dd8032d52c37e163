#pragma once

#include <cstddef>
#include <vector>

#include "base/fault.h"

namespace plait::gpu {

/// The device that was listed at `index`. Throws `unavailable` if it has gone since.
template <class Device>
Device listed_at(const std::vector<Device>& devices, std::size_t index) {
  if (index >= devices.size())
    base::fail(base::Code::unavailable, "there is no device ", index, " any more");
  return devices[index];
}

}  // namespace plait::gpu
