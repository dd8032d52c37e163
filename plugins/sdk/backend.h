#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/passes/pass.h"
#include "plait/plugin.h"
#include "plugins/sdk/device.h"
#include "plugins/sdk/lowering.h"
#include "plugins/sdk/saved_parts.h"
#include "plugins/sdk/shared_weights.h"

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

/// What the author of a plugin writes. The SDK adds the ABI, streams, memory planning, parameter
/// cloning and weaving. Any function may throw `ir::Fault`.
struct Backend {
  std::vector<DeviceEntry> (*devices)();

  /// Why the device will not run a node; empty if it will. A declined composite is offered again as
  /// primitives.
  std::string (*decline)(const ir::Graph& graph, const ir::Node& node);

  /// Runs the back end's own passes on a graph of claimed nodes, and turns it into steps.
  Lowering (*lower)(ir::Graph graph, const CompileSettings& settings);

  /// The most rows that a woven group may have.
  std::int64_t group_rows = 512;

  /// Optional: measures the f32 operations a second that one thread can do, once, for profiles.
  double (*measure_peak)() = nullptr;

  /// For devices with their own memory, in place of the four above. A process opens each once.
  std::shared_ptr<Device> (*open)(const std::string& name) = nullptr;

  /// Optional: a quick test that spares "auto" the call of `devices`.
  bool (*may_beat_cpu)() = nullptr;

  /// Optional: the back end's passes, apart from `lower`. With it the cache keeps the graph as they
  /// left it, and `CompileSettings::saved` in place of the constants that `lower` takes. So `lower`
  /// may read those only to make a saved part.
  void (*prepare)(ir::Graph& graph, const CompileSettings& settings) = nullptr;
};

/// The whole of a plugin's entry point. A library has one back end:
///
///     const PlaitPlugin* plait_plugin(const PlaitHost* host) {
///       return plait::sdk::export_backend(host, {devices, decline, lower});
///     }
const PlaitPlugin* export_backend(const PlaitHost* host, const Backend& backend);

}  // namespace plait::sdk
