#pragma once

#include <string_view>

#include "plugins/sdk/backend/lowering.h"

namespace plait::sdk {

/// Whether a step can run once over the packed rows of several requests.
struct Weaving {
  /// How many leading axes of its non-constant operands fold into rows; 0 if it cannot be woven.
  int axes = 0;
  /// Why it cannot.
  std::string_view obstacle;
};

Weaving analyse_weaving(const Lowering& lowering, const StepSpec& step);

}  // namespace plait::sdk
