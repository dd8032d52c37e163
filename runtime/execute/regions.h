// Branches and loops, for a whole group. A member's failure is left in its work, and these throw
// only if there is no memory for the group's own lists.
#pragma once

#include <span>

#include "runtime/execute/runner.h"

namespace plait::core {

void run_branch(const Program::Stage& stage, std::span<Runner> regions,
                std::span<const Member> group);

/// The members go through the iterations in step. One that keeps the rest of its group waiting for
/// long gets an error and `Work::is_straggler`, to start again without them.
void run_loop(const Program::Stage& stage, Runner& body, std::span<const Member> group);

}  // namespace plait::core
