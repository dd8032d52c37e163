// The process's memory budgets. The library exports these for the server alone.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "plait/export.h"

namespace plait::core {

/// In bytes: what `PLAIT_MEMORY_LIMIT` says, or else a safe share of the machine or the cgroup.
/// Throws `Error` if the variable is not a number of mebibytes.
PLAIT_API std::size_t default_memory_limit();

/// From now on, this process is one of `workers` that divide `bytes` of the host's memory, and map
/// the same cached models. With 0 bytes the next `Core` sets the default again.
PLAIT_API void set_memory_limit(std::size_t bytes, int workers = 1);

struct MemoryUse {
  /// "cpu" for the host.
  std::string device;
  std::size_t limit = 0;
  std::size_t weights = 0;
  std::size_t requests = 0;
  std::size_t caches = 0;
};

/// The host's first, and then that of each open GPU.
PLAIT_API std::vector<MemoryUse> memory_use();

}  // namespace plait::core
