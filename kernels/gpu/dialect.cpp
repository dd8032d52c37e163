#include "kernels/gpu/dialect.h"

namespace plait::gpu {
namespace {

// Each `LANES` neighbouring items are in one subgroup. When all of them call `SHUFFLE(x, mask)`,
// each gets the x of the item whose number differs by those bits.
constexpr std::string_view kNoSubgroups = "#define LANES 1\n#define SHUFFLE(x, mask) (x)\n";
constexpr std::string_view kIntelSubgroups = R"(#pragma OPENCL EXTENSION cl_intel_subgroups : enable
#define LANES 8
#define SHUFFLE(x, mask) intel_sub_group_shuffle_xor(x, (uint)(mask))
)";

// vload_half and vstore_half need no extension.
constexpr std::string_view kOpenCl = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#define f64_of_bits(x) as_double((u64)(x))
#define bits_of_f64 as_ulong
#endif
typedef long i64;
typedef ulong u64;
#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define RESTRICT restrict
#define SHARED __local __attribute__((aligned(16)))
#define GROUP_IN_GRID ((i64)get_group_id(0))
#define ITEM ((int)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define compare_exchange atomic_cmpxchg
#define f32_of_bits(x) as_float((uint)(x))
#define bits_of_f32(x) as_uint((float)(x))
FUNCTION float f32_of_half(ushort h) { return vload_half(0, (const __private half*)&h); }
FUNCTION ushort half_of_f32(float x) { ushort h; vstore_half_rte(x, 0, (__private half*)&h); return h; }
)";

// `MULTIPLY` is PTX's mma.m16n8k16, on the fragments that its manual defines.
constexpr std::string_view kCuda = R"(typedef double f64;
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL(size) extern "C" __global__ void __launch_bounds__(size)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define RESTRICT __restrict__
#define SHARED __shared__ __attribute__((aligned(16)))
#define GROUP_IN_GRID ((i64)blockIdx.x)
#define ITEM ((int)threadIdx.x)
#define BARRIER __syncthreads()
#define LANES 32
#define SHUFFLE(x, mask) __shfl_xor_sync(0xffffffffu, x, mask)
#define compare_exchange atomicCAS
#define f32_of_bits __uint_as_float
#define bits_of_f32 __float_as_uint
#define f64_of_bits __longlong_as_double
#define bits_of_f64 (u64)__double_as_longlong
#ifndef INFINITY
#define INFINITY f32_of_bits(0x7f800000)
#endif
#ifdef __CUDA_ARCH__
#define MULTIPLY(type, c, a, b0, b1) asm volatile( \
  "mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
  : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
FUNCTION float f32_of_half(unsigned short h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
FUNCTION unsigned short half_of_f32(float x) { unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
#else
FUNCTION float f32_of_half(unsigned short h) { return __builtin_bit_cast(_Float16, h); }
FUNCTION unsigned short half_of_f32(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }
#endif
)";

constexpr std::string_view kShared = R"(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef float f32;
#define BUFFER(name) GLOBAL char* RESTRICT name##_base, i64 name##_offset
#define OPEN(type, name) GLOBAL type* name = (GLOBAL type*)(name##_base + name##_offset)
#define UNROLL _Pragma("unroll")
#define GROUP work_group
FUNCTION GLOBAL const i64* find_launch(GLOBAL const i64* head, i64* group, int width) {
  GLOBAL const i64* firsts = head + head[0];
  const int launches = (int)head[1];
  int own = 0;
  for (int left = launches; left > 1; left -= left / 2) own += firsts[own + left / 2] <= *group ? left / 2 : 0;
  *group -= firsts[own];
  return firsts + launches + own * width;
}
)";

}  // namespace

std::string in_dialect(Dialect dialect, std::string_view body) {
  std::string text(dialect == Dialect::cuda ? kCuda : kOpenCl);
  if (dialect != Dialect::cuda) text += dialect == Dialect::intel ? kIntelSubgroups : kNoSubgroups;
  return text.append(kShared).append(body);
}

}  // namespace plait::gpu
