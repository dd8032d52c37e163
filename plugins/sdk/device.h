// What the SDK's executor needs of a device that has its own memory. Its addresses are pointers
// that can be added to, and that only the device reads through. Any function may throw `ir::Fault`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "graph/ir/fault.h"
#include "graph/ir/graph.h"

namespace plait::sdk {

class Lowering;
struct CompileSettings;

/// What a step found wrong with one request's elements.
struct StepFault {
  std::size_t step = 0;
  ir::Fault cause;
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
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;

  virtual void wait() = 0;
  /// Waits, and throws if any of the group's work may not have run.
  virtual void finish() = 0;
  /// After `finish`.
  virtual std::optional<StepFault> fault_of(std::size_t member) const = 0;
  /// Returns when nothing will touch the group's memory any more.
  virtual void abandon() noexcept = 0;
};

/// How large a woven group may be, and how much of a group may be queued at once.
struct GroupLimits {
  std::int64_t rows = 0;
  /// Past this, activations push the weights out of a processor's cache.
  std::size_t bytes = 16 << 20;
  /// What has been queued cannot be cancelled, so a stream waits once it has queued this much.
  double queued_flops = 2e12;
};

/// An open device. Any thread may use it.
class Device {
 public:
  virtual ~Device() = default;

  /// As in `Backend`.
  virtual std::string decline(const ir::Graph& graph, const ir::Node& node) const = 0;
  virtual Lowering lower(ir::Graph graph, const CompileSettings& settings) = 0;
  virtual GroupLimits group_limits() const = 0;

  /// Aligned to 64 bytes; never null, even for 0 bytes.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  /// Throws unless the user's tensor lies in this device's memory.
  virtual void check_address(const std::byte* address, std::size_t bytes) = 0;
  /// Copies that have arrived when they return.
  virtual void write(std::byte* to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, const std::byte* from) = 0;

  virtual std::unique_ptr<Queue> create_queue() = 0;

  ir::Bytes copy_of(std::span<const std::byte> bytes) {
    std::shared_ptr<std::byte> memory = allocate(bytes.size());
    write(memory.get(), bytes);
    return memory;
  }
};

}  // namespace plait::sdk
