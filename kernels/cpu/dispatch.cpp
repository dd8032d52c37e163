// Compiles the vector kernels for each instruction set; a call picks the best that the CPU
// has. They share this one file because reading Highway's headers takes longer than most of them.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dispatch.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/attention/attention-inl.h"
#include "kernels/cpu/attention/pages-inl.h"
#include "kernels/cpu/elementwise/chain-inl.h"
#include "kernels/cpu/gemm/gemm-inl.h"
#include "kernels/cpu/gemm/matrix-inl.h"
#include "kernels/cpu/reduce/normalize-inl.h"
#include "kernels/cpu/reduce/reduce-inl.h"
#include "kernels/cpu/target.h"

#if HWY_ONCE
const char* plait::cpu::target_name() {
  const std::int64_t best = hwy::SupportedAndGeneratedTargets().front();
  return best == HWY_AVX3 ? "AVX-512" : hwy::TargetName(best);
}
#endif
