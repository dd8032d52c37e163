// The rewriting rules that concern attention.
#pragma once

#include <optional>

#include "graph/passes/pass.h"

namespace plait::ir {

/// The attention that ends in a matmul, if that is what it is.
std::optional<ValueId> recognise_attention(Rewriter& b, const Node& product);

/// Where an attention's keys and values are copies of fewer heads, gives the copies an axis of
/// their own. A kernel can then read the one head in place of a broadcast.
std::optional<ValueId> share_heads(Rewriter& b, const Node& attention);

}  // namespace plait::ir
