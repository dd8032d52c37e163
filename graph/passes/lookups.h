// Look-ups that exporters write the long way. These are rules of `simplify`.
#pragma once

#include <optional>

#include "graph/passes/pass.h"

namespace plait::ir {

/// A gather whose indices count through all the rows of its data, in order, as a reshape.
std::optional<ValueId> drop_enumeration(Rewriter& b, const Node& gather);

/// A matmul of one-hot rows and a constant, as a gather.
std::optional<ValueId> look_up_one_hot(Rewriter& b, const Node& matmul);

}  // namespace plait::ir
