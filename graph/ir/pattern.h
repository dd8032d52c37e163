#pragma once

#include <functional>
#include <string_view>

namespace plait::ir {

/// Whether all of a text matches `pattern`, which has RE2's syntax. Throws if it is not valid.
std::function<bool(std::string_view)> full_matcher(std::string_view pattern);

}  // namespace plait::ir
