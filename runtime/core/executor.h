#pragma once

#include <functional>
#include <string>

#include "plait/plugin.h"
#include "plugins/sdk/lowering.h"

// The SDK's executor inside the runtime, for the plugins that only make kernels.
namespace plait::core {

/// As in `sdk::Backend`, but made at run time.
struct HostBackend {
  std::function<std::string(const ir::Graph&, const ir::Node&)> decline;
  std::function<sdk::Lowering(ir::Graph)> lower;
};

/// A device on host memory, for the functions of `executor`.
PlaitDevice* open_backend(HostBackend backend);

/// A plugin's table, without `list_devices` and `open_device`.
PlaitPlugin executor();

}  // namespace plait::core
