// As dispatch.cpp, for the integer matmul, which also has a target for AVX-512 with VNNI.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dispatch_integer.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/integer_gemm-inl.h"
#include "kernels/cpu/target.h"

#if HWY_ONCE
bool plait::cpu::has_vnni() { return hwy::SupportedAndGeneratedTargets().front() <= HWY_AVX3_DL; }
#endif
