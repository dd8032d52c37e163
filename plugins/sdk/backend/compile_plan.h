#pragma once

#include <memory>

#include "plait/plugin.h"
#include "plugins/sdk/backend/backend.h"
#include "plugins/sdk/executor/plan.h"

namespace plait::sdk {

/// `PlaitPlugin::compile`.
std::unique_ptr<Plan> compile_plan(const Backend& backend, const PlaitCompileArgs& args);

/// `PlaitPlugin::restore`, for a back end with `prepare`.
std::unique_ptr<Plan> restore_plan(const Backend& backend, const PlaitRestoreArgs& args);

}  // namespace plait::sdk
