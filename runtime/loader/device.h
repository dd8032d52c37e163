#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "plait/plugin.h"

namespace plait::core {

/// The oracle. It runs the graph as it was imported, so that it shares no pass with other devices.
inline constexpr const char* kReferenceDevice = "reference";

/// An open device of a plugin.
class Device {
 public:
  Device(const PlaitPlugin& plugin, std::string name);
  /// Takes over one on host memory that is open already.
  Device(const PlaitPlugin& plugin, std::string name, PlaitDevice* handle)
      : plugin_(plugin), name_(std::move(name)), handle_(handle) {}
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const std::string& name() const { return name_; }
  const PlaitPlugin& plugin() const { return plugin_; }
  PlaitDevice* handle() const { return handle_; }
  /// A `PlaitMemoryKind`: where it takes inputs and outputs.
  std::int32_t memory() const { return memory_; }

  /// As `PlaitMeasurePeakArgs::flops`.
  double measure_peak(int threads) const;

  /// For each node, why the device declines it; empty where it will run it.
  std::vector<std::string> claim(const ir::Graph& graph) const;

  /// Between the host's memory and its own.
  void copy(PlaitBuffer to, PlaitBuffer from, std::size_t bytes) const;

 private:
  PlaitPlugin plugin_;
  std::string name_;
  PlaitDevice* handle_ = nullptr;
  std::int32_t memory_ = PLAIT_MEMORY_HOST;
};

/// Memory on a device that has its own.
class DeviceBuffer {
 public:
  DeviceBuffer(std::shared_ptr<const Device> device, std::size_t bytes);
  ~DeviceBuffer();
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;

  PlaitBuffer get() const { return buffer_; }

 private:
  std::shared_ptr<const Device> device_;
  PlaitBuffer buffer_;
  PlaitHold hold_;
};

}  // namespace plait::core
