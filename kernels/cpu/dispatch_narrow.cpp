// As dispatch.cpp, for the kernels of narrow types.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dispatch_narrow.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/narrow_gemm-inl.h"
