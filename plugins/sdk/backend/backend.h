#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/passes/pass.h"
#include "plait/plugin.h"
#include "plugins/sdk/backend/device.h"
#include "plugins/sdk/backend/lowering.h"
#include "plugins/sdk/backend/saved_parts.h"
#include "plugins/sdk/backend/shared_weights.h"

namespace plait::sdk {

/// As `PlaitListDevicesArgs::add` takes it.
struct DeviceEntry {
  std::string name;
  std::string description;
  bool available = true;
  int preference = 0;
};

struct CompileSettings {
  /// How many threads each stream will have.
  int threads = 1;
  ir::PassEnabled pass_enabled;
  /// A `PlaitPrecision`.
  std::int32_t precision = PLAIT_PRECISION_F32;
  /// Null unless the program is being saved or restored.
  SavedParts* saved = nullptr;
  SharedWeights shared;
};

/// How large a woven group may be, and how much of a group may be queued at once.
struct GroupLimits {
  std::int64_t rows = 512;
  /// Past this, activations push the weights out of a CPU's cache.
  std::size_t bytes = 16 << 20;
  /// What has been queued cannot be cancelled, so a stream waits once it has queued this much.
  double queued_flops = 2e12;
  /// Whether the kernels give the same bits on any number of threads, so that a stream may have
  /// fewer while other work takes their cores.
  bool threads_may_vary = false;
  /// Whether row-wise kernels take any sizes after the first axis. Then a step whose rows differ in
  /// width between requests is still woven for neighbours in which they are the same.
  bool weaves_alike = false;
  /// As `Traits::ignores_padding`.
  bool ignores_padding = false;
  /// Whether the device replays launches that come back. Then a group's rows are rounded up, by
  /// under an eighth, and the arena's slots stay where they were.
  bool replays = false;
  /// For a device's sanitizer: each value of a group gets an allocation of exactly its size.
  bool has_exact_buffers = false;
};

/// An open device, of any kind. The SDK adds the ABI, streams, memory planning, parameter cloning
/// and weaving. Any thread may call its functions, and they may throw `base::Fault`.
struct Backend {
  /// Why the device will not run a node; empty if it will. A declined composite is offered again as
  /// primitives.
  std::function<std::string(const ir::Graph&, const ir::Node&)> decline;

  /// Runs the back end's own passes on a graph of claimed nodes, and turns it into steps.
  std::function<Lowering(ir::Graph, const CompileSettings&)> lower;

  /// Optional: the back end's passes, apart from `lower`. With it the cache keeps the graph as they
  /// left it, and `CompileSettings::saved` in place of the constants that `lower` takes. So `lower`
  /// may read those only to make a saved part.
  void (*prepare)(ir::Graph& graph, const CompileSettings& settings) = nullptr;

  GroupLimits limits;

  /// Optional: measures the f32 operations a second that one thread can do, once, for profiles.
  double (*measure_peak)() = nullptr;

  /// Null where the kernels work on host memory.
  std::shared_ptr<DeviceMemory> memory;
};

/// What the author of a plugin writes.
struct Plugin {
  std::vector<DeviceEntry> (*devices)();
  /// That of all its devices.
  Backend backend;
  /// In place of `backend`, for devices with a state. A process opens each once. The cache keeps
  /// nothing of theirs.
  Backend (*open)(const std::string& name) = nullptr;
  /// Optional: a quick test that spares "auto" the call of `devices`.
  bool (*may_beat_cpu)() = nullptr;
};

/// The whole of a plugin's entry point. Only a library's first call counts:
///
///     const PlaitPlugin* plait_plugin(const PlaitHost* host) {
///       return plait::sdk::export_plugin(host, {devices, {decline, lower}});
///     }
const PlaitPlugin* export_plugin(const PlaitHost* host, const Plugin& plugin);

/// A device for the functions of that table, as its `open_device` would return.
PlaitDevice* open_backend(Backend backend);

/// Gives a warning to the log of the program that loaded this plugin.
void warn(const std::string& message);

}  // namespace plait::sdk
