#pragma once

#include <span>

#include "runtime/execute/runner.h"

namespace plait::core {

/// Runs a stage that is no partition. `regions` are the runners of the stage's own.
void run_on_host(const Program::Stage& stage, std::span<Runner> regions, const Member& member);

}  // namespace plait::core
