#pragma once

#include <optional>

#include "graph/ir/builder.h"

namespace plait::ir {

/// The most elements that a tensor may have for `Builder` to track its contents.
inline constexpr std::int64_t kSmallTensor = 256;

/// Whether `node` is a primitive, or picks elements, and depends on no input and on no symbol.
bool is_foldable(const Graph& graph, const Node& node);

/// Computes a foldable node whose output has type `type`, and returns it as a constant.
ValueId fold_constant(Builder& builder, const Node& node, const Type& type, Evaluator evaluator);

/// The output of `node` as a constant or a `dims` node, if it is small and needs no input's
/// elements.
std::optional<ValueId> fold_small(Builder& builder, const Node& node, const Type& type,
                                  Evaluator evaluator);

}  // namespace plait::ir
