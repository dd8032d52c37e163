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
  /// If there are any, it is woven only for requests that agree in each of these sizes.
  ir::Shape alike;
  /// If there are any, it is woven only for requests in which these sizes are equal.
  ir::Shape row_counts;
};

/// `weaves_alike` is as in `GroupLimits`.
Weaving analyse_weaving(const Lowering& lowering, const StepSpec& step, bool weaves_alike);

}  // namespace plait::sdk
