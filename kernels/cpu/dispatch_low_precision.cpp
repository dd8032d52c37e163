// As dispatch.cpp, for the low-precision kernels.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dispatch_low_precision.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/elementwise/convert-inl.h"
#include "kernels/cpu/gemm/weight_only_gemm-inl.h"
