#pragma once

#include <functional>
#include <memory>

#include "plait/plugin.h"
#include "plugins/sdk/backend.h"
#include "plugins/sdk/plan.h"

namespace plait::sdk {

/// `PlaitPlugin::compile`. `device` is null for a back end on host memory. `lower` stands in for
/// that of a back end that is made at run time.
std::unique_ptr<Plan> compile_plan(const Backend& backend, Device* device,
                                   const PlaitCompileArgs& args,
                                   const std::function<Lowering(ir::Graph)>& lower = {});

/// `PlaitPlugin::restore`, for a back end with `prepare`.
std::unique_ptr<Plan> restore_plan(const Backend& backend, const PlaitRestoreArgs& args);

}  // namespace plait::sdk
