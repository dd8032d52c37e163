#pragma once

#include <string>

#include "plugins/gpu/launch.h"
#include "plugins/sdk/backend/backend.h"

namespace plait::gpu {

/// As in `sdk::Backend`.
std::string decline(const Traits& traits, const ir::Graph& graph, const ir::Node& node);
sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& settings, Builder& builder);

}  // namespace plait::gpu
