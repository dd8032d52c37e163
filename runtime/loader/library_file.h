#pragma once

#include <filesystem>

namespace plait::core {

/// Throws the cause if `file` is not a whole shared library for this CPU. `dlopen` crashes on
/// one that is cut short, and calls one for another CPU missing.
void check_library_file(const std::filesystem::path& file);

}  // namespace plait::core
