#pragma once

namespace plait::core {

/// Gives a warning to the sink of plait/log.h.
void warn(const char* message) noexcept;

}  // namespace plait::core
