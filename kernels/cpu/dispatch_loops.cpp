// As dispatch.cpp, for small kernels, most of them loops that the compiler vectorises.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dispatch_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv/planes-inl.h"
#include "kernels/cpu/elementwise/routines-inl.h"
#include "kernels/cpu/ranking/suppress-inl.h"
#include "kernels/cpu/recurrent/cell-inl.h"
#include "kernels/cpu/reduce/arg_max-inl.h"
