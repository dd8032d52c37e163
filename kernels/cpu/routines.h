// The loops that a chain's steps run. Both functions return null for what they lack.
#pragma once

#include "kernels/cpu/chain.h"

namespace plait::cpu {

/// From f32 to f32, for the best instruction set.
ChainRoutine vector_routine(ChainOp op);

/// The rest, as loops for the compiler to vectorise.
ChainRoutine plain_routine(const ChainStep& step);

}  // namespace plait::cpu
