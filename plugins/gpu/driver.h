// What a vendor's API must do for the shared compiler and executor.
//
// Any function may throw `base::Fault`: `out_of_memory`, `unavailable` if the device is lost, or
// else `internal`. Whatever a driver hands out may outlive it, and be dropped on any thread.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/fault.h"
#include "plugins/gpu/launch.h"
#include "plugins/sdk/backend/backend.h"

namespace plait::gpu {

/// Launches that a driver has captured. It may be dropped while it is queued.
class Graph {
 public:
  virtual ~Graph() = default;

  /// Queues them again, on the queue that they came from.
  virtual void replay() const = 0;
};

/// Runs commands in order, with kernel handles of its own. One thread at a time uses it. The memory
/// and the programs of a command stay valid until `wait`. It waits before it is destroyed.
class DriverQueue {
 public:
  virtual ~DriverQueue() = default;

  /// The host's side is from `Driver::allocate_pinned`.
  virtual void upload(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void download(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  /// It has from 1 to 2^31 - 1 groups, and a kernel's first buffer is its table.
  virtual void launch(const Launch& launch) = 0;
  /// Without queueing them. Each routine has run with the same arguments. Null if it fails.
  virtual std::unique_ptr<const Graph> capture(std::span<const Launch> /*launches*/) { return {}; }
  /// After any call has thrown, commands may have been dropped; the queue can be used again once
  /// this has returned.
  virtual void wait() = 0;
};

struct Built {
  std::shared_ptr<const Program> program;
  /// For `Driver::load`; empty if it is not worth keeping.
  std::string binary;
};

/// An open device. Any thread may use it.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual Traits traits() const = 0;
  /// With `replays`, its queues capture graphs.
  virtual sdk::GroupLimits limits() const;
  /// All that decides a binary besides its source: dialect, device, versions and options.
  virtual std::string identity() const = 0;
  virtual Built build(const Source& source) = 0;
  virtual std::shared_ptr<const Program> load(const Source& source, const std::string& binary) = 0;

  /// How many bytes of memory the device has.
  virtual std::size_t capacity() const = 0;
  /// `bytes` is not 0.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  virtual std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) = 0;
  /// Whether a tensor lies in memory that another library has on this device.
  virtual bool holds_foreign(const std::byte* /*address*/, std::size_t /*bytes*/) { return false; }
  /// As in `sdk::DeviceMemory`.
  virtual void await_other_libraries() {}

  virtual std::unique_ptr<DriverQueue> create_queue() = 0;

  /// `tf32` allows f32 operands to be rounded to it.
  virtual Routine vendor(const VendorMatMul& /*product*/, bool /*tf32*/) { return {}; }
  virtual Routine vendor(const VendorConvolution& /*convolution*/, bool /*tf32*/) { return {}; }
};

/// A device that a driver found.
struct Found {
  std::string description;
  /// As in `sdk::DeviceEntry`.
  int preference = 0;
  /// Why the kernels cannot run on it; empty if they can.
  std::string obstacle;
};

struct Vendor {
  /// Its devices are NAME:0, NAME:1 and so on.
  const char* name;
  /// Starts the vendor's driver, or throws why there is none.
  std::vector<Found> (*find)();
  std::unique_ptr<Driver> (*open)(std::size_t index);
  /// As in `sdk::Plugin`.
  bool (*may_beat_cpu)();
};

/// The whole of a GPU plugin's entry point.
const PlaitPlugin* export_vendor(const PlaitHost* host, const Vendor& vendor);

/// Whether the system has a device file through which a GPU could be reached.
bool has_gpu_files();

/// The fault for a build that failed.
[[noreturn]] void fail_build(const Source& source, const std::string& log);

/// The device that was listed at `index`. Throws `unavailable` if it has gone since.
template <class Device>
Device listed_at(const std::vector<Device>& devices, std::size_t index) {
  if (index >= devices.size())
    base::fail(base::Code::unavailable, "there is no device ", index, " any more");
  return devices[index];
}

}  // namespace plait::gpu
