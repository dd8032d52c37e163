#pragma once

#include <functional>
#include <string_view>

#include "plait/export.h"

namespace plait {

/// Sends the warnings of Plait and its plugins, in the whole process, to `sink`. By default, and
/// with an empty one, each is written to standard error after "warning: ".
///
/// Any thread may call the sink, several at once, in the middle of a compile or a request. So it
/// must not call Plait, fork, or wait for a thread that does. What it throws is ignored. It is
/// never destroyed, and a call that has begun may go on after another sink is set.
PLAIT_API void set_log_sink(std::function<void(std::string_view warning)> sink);

}  // namespace plait
