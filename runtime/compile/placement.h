#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "runtime/loader/plugins.h"

namespace plait::core {

/// Stands for the device of a node that the host runs.
inline constexpr int kHost = -1;

/// Which device runs each node.
struct Placement {
  /// The device that was asked for, those that it falls back to, and then any for `custom` nodes.
  std::vector<std::shared_ptr<const Device>> devices;
  /// By node: an index into `devices`, or `kHost`.
  std::vector<int> device_of;
  /// Lines that say which composites were expanded, and which nodes fell back, and why.
  std::vector<std::string> expansions;
  std::vector<std::string> fallbacks;
};

/// Offers the nodes to `device`, and what it declines to its fallbacks. Composites that it declines
/// are first expanded in `graph` and offered again. Throws if no device takes some node.
Placement place(ir::Graph& graph, const Plugins& plugins, std::shared_ptr<const Device> device);

}  // namespace plait::core
