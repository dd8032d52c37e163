// The loops that a chain's steps run. Null stands for one that is missing.
#pragma once

#include "kernels/cpu/elementwise/chain.h"

namespace plait::cpu {

/// From f32 to f32, for the best instruction set.
ChainRoutine vector_routine(ChainOp op);

/// The rest, as loops for the compiler to vectorise.
ChainRoutine plain_routine(const ChainStep& step);

}  // namespace plait::cpu
