// What the composites that pick or blend elements mean, in primitives.
#pragma once

#include <vector>

#include "graph/ir/expr.h"

namespace plait::ir::expr {

Expr expand_arg_max(Expr x, const Attrs& attrs);
Expr expand_gather_elements(Expr x, Expr indices, const Attrs& attrs);
Expr expand_compress(Expr x, Expr mask, const Attrs& attrs);
Expr expand_resample(const std::vector<Expr>& operands, const Attrs& attrs);
Expr expand_grid_sample(Expr x, Expr points, const Attrs& attrs);

}  // namespace plait::ir::expr
