#pragma once

#include <string_view>

#include "plait/core.h"

namespace plait::core {

/// Sets an option from its name and its value as texts, for the C API and the execution provider.
/// Throws an `Error` that says what would do.
PLAIT_API void set_option(CompileOptions& options, std::string_view name, std::string_view value);

}  // namespace plait::core
