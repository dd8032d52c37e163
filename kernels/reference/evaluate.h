#pragma once

#include "graph/ir/call.h"

namespace plait::reference {

/// Computes any primitive, on any element type, with plain loops. It is an `ir::Evaluator`.
void evaluate(const ir::Call& call);

}  // namespace plait::reference
