#pragma once

#include "graph/ir/builder.h"

// Reasoning about sizes with what a graph has required so far, such as that a window fits.
namespace plait::ir {

/// True only if `a <= b` for every request that meets the requirements.
bool surely_at_most(const Builder& builder, const Dim& a, const Dim& b);

/// `dim` without the minima and maxima that the requirements decide. Slices and ranges clamp their
/// bounds, and a clamp that stays hides from all later nodes that two sizes are equal.
Dim tighten(const Builder& builder, const Dim& dim);

}  // namespace plait::ir
