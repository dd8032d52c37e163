#pragma once

#include "runtime/process/budget.h"
#include "runtime/process/memory_limit.h"

namespace plait::test {

inline std::size_t used(base::Use use) { return core::Budget::host().used(use); }

/// While it lives, the process has that many bytes beside the weights that are loaded now.
class MemoryLimit {
 public:
  explicit MemoryLimit(std::size_t room) {
    core::set_memory_limit(used(base::Use::weights) + room);
  }
  ~MemoryLimit() {
    core::set_memory_limit(0);
    core::Budget::host().set_limit(before_);
  }
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;

 private:
  std::size_t before_ = core::Budget::host().limit();
};

}  // namespace plait::test
