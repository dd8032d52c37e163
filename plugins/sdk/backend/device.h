// What the SDK's executor needs of a device that has its own memory. Its addresses are pointers
// that can be added to, and that only the device reads through. Any function may throw
// `base::Fault`.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "base/charge.h"
#include "base/fault.h"
#include "graph/ir/bytes.h"

namespace plait::sdk {

/// What a step found wrong with one request's elements.
struct StepFault {
  std::size_t step = 0;
  base::Fault cause;
};

/// One stream's work on the device, which runs in order but after the calls return. A group goes
/// from `begin` to `finish`, or to `abandon` once any call has thrown.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void begin(std::size_t members) = 0;
  /// A kernel is about to run this step, for a part of the group that starts with this member.
  virtual void enter(std::size_t step, std::size_t member) = 0;

  /// The host's bytes are read before this returns.
  virtual void upload(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  /// The host's bytes are written by the time that `wait` or `finish` returns.
  virtual void download(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  /// Copies in one step need no order among them.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;

  virtual void wait() = 0;
  /// Waits, and throws if any of the group's work may not have run.
  virtual void finish() = 0;
  /// After `finish`.
  virtual std::optional<StepFault> fault_of(std::size_t member) const = 0;
  /// Returns when nothing will touch the group's memory any more.
  virtual void abandon() noexcept = 0;
};

/// An open device's memory and queues. Any thread may use it.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  /// How many bytes of memory it has.
  virtual std::size_t capacity() const = 0;
  /// Aligned to 64 bytes; never null, even for 0 bytes.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  /// Throws unless the user's tensor lies in this device's memory.
  virtual void check_address(const std::byte* address, std::size_t bytes) = 0;
  /// Waits for what other libraries have queued to write users' tensors.
  virtual void await_other_libraries() = 0;
  /// Copies that have arrived when they return.
  virtual void write(std::byte* to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, const std::byte* from) = 0;

  virtual std::unique_ptr<Queue> create_queue() = 0;

  ir::Bytes copy_of(std::span<const std::byte> bytes) {
    base::Charge charge(base::Use::weights, bytes.size(), ledger);
    std::shared_ptr<std::byte> memory = allocate(bytes.size());
    write(memory.get(), bytes);
    return base::with_charge(std::move(charge), std::move(memory));
  }

  /// Its budget, which the SDK sets on opening it.
  base::Ledger* ledger = nullptr;
};

}  // namespace plait::sdk
