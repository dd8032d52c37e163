// As dispatch.cpp, for convolutions and pools with channels last.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dispatch_windows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv/depthwise-inl.h"
#include "kernels/cpu/conv/im2col-inl.h"
#include "kernels/cpu/conv/pool-inl.h"
#include "kernels/cpu/conv/winograd-inl.h"
