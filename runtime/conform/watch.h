#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/loader/device.h"

namespace plait::conform {

/// Sits between the host and a device, and holds the device to the ABI's rules. Every buffer is a
/// `GuardedBuffer`, and a stray write fails its request. A constant turns to NaN once the device
/// has no hold on it. Requests form groups even where the device sees no gain.
class Watch {
 public:
  explicit Watch(std::shared_ptr<const core::Device> device);

  /// The device as the host should see it. It must not outlive this.
  const std::shared_ptr<const core::Device>& proxy() const { return proxy_; }

  const std::shared_ptr<const core::Device> real;

  // Only one thread may change these, and the first four only while nothing runs.
  /// Called when the host has let a group through, and when the device reports a step of it.
  std::function<void()> on_submit;
  std::function<void()> on_step;
  /// For a device that takes buffers of both kinds.
  bool in_device_memory = false;
  /// Whether a program is saved and restored after it is compiled, if the device can do that.
  bool restores = false;

  std::atomic<std::int64_t> submits = 0;
  /// The submits during which another began.
  std::atomic<std::int64_t> overlaps = 0;

 private:
  std::shared_ptr<const core::Device> proxy_;
};

}  // namespace plait::conform
