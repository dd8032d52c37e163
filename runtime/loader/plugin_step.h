#pragma once

#include <span>

#include "plugins/sdk/backend/lowering.h"
#include "runtime/loader/node_view.h"

namespace plait::core {

/// Adds the kernel that a plugin's `lower` makes. `nodes` are one node, or the `custom` nodes of
/// one ONNX node, and `outputs` all that its kernel writes.
void add_plugin_step(sdk::Lowering& lowering, std::span<const ir::Node> nodes,
                     std::vector<ir::ValueId> outputs, NodeView::Function lower, const void* self);

/// Puts the node's name before the fault that is being handled.
[[noreturn]] void fail_at(const ir::Node& node);

}  // namespace plait::core
