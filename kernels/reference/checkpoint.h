#pragma once

#include <functional>

#include "graph/ir/call.h"

namespace plait::reference {

/// Called now and then by the kernels whose work grows faster than their tensors. It may throw to
/// stop them.
using Checkpoint = std::function<void()>;

/// `evaluate`, for a caller that may want to stop it.
void evaluate_with(const ir::Call& call, const Checkpoint& checkpoint);

/// About how many bytes of its own a call takes: some kernels widen whole tensors.
std::size_t working_bytes(const ir::Call& call);

}  // namespace plait::reference
