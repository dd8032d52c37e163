// As dispatch.cpp, for the integer matmul by weights in blocks.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dispatch_blocks.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/block_gemm-inl.h"
