#pragma once

#include "plait/export.h"

namespace plait::core {

/// Lets a caller that is about to fork do the fork's waiting itself, and so give up. For a moment
/// after each call, or until a fork, no group and no load starts. Returns whether none is running,
/// so that a fork would not wait. The library exports it for the Python package alone.
PLAIT_API bool hold_for_fork();

}  // namespace plait::core
