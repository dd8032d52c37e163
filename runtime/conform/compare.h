#pragma once

#include <optional>
#include <string>

#include "plait/tensor.h"
#include "runtime/conform/case.h"

namespace plait::conform {

/// The first way in which `actual` differs from `expected`, in words. NaN matches only NaN,
/// and an infinity only itself.
std::optional<std::string> difference(const Tensors& actual, const Tensors& expected,
                                      Tolerance tolerance);

}  // namespace plait::conform
