#pragma once

#include <span>

#include "runtime/execute/runner.h"

namespace plait::core {

/// Runs one of a program's stages that is no partition. `regions` are the runners of its own.
/// Members that take the same branch, or are still in the loop, go through a region as one group.
void run_on_host(const Program& program, const Program::Stage& stage, std::span<Runner> regions,
                 std::span<const Member> group) noexcept;

}  // namespace plait::core
