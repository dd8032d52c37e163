#pragma once

#include <cstdint>

#include "plait/plugin.h"

namespace plait::core {

/// A stream's way to the cores that all models share. Only the thread that holds the stream calls
/// it.
class CpuAccess {
 public:
  virtual const PlaitThreadPool* pool() const = 0;
  /// Before each partition. One on the host waits for a core, and any other gives it up.
  virtual void enter(bool on_host) noexcept = 0;
  /// As `sdk::StreamSharing::yield`.
  virtual std::int32_t yield(bool may_narrow) noexcept = 0;

 protected:
  ~CpuAccess() = default;
};

}  // namespace plait::core
