// CUDA C++'s built-ins, for the host's compiler. It includes nothing, so that it compiles quickly.
#pragma once

// NOLINTBEGIN
#define __global__ __attribute__((visibility("hidden")))
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)

static struct {
  struct {
    unsigned x;
  } block;
  struct {
    unsigned x;
  } thread;
} mock_indices;
static void (*mock_barrier)(bool of_warp);
#define blockIdx mock_indices.block
#define threadIdx mock_indices.thread
#define __syncthreads() mock_barrier(false)

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

// Threads take turns, so this needs no atomic instruction.
inline int atomicCAS(int* at, int expected, int value) {
  const int old = *at;
  if (old == expected) *at = value;
  return old;
}

template <class T>
static T __shfl_xor_sync(unsigned, T x, int mask) {
  static T lanes[32];
  lanes[threadIdx.x % 32] = x;
  mock_barrier(true);
  x = lanes[threadIdx.x % 32 ^ mask];
  mock_barrier(true);
  return x;
}

// mma.m16n8k16, with the fragments of the PTX manual's figures.
static inline void mock_multiply(const char* type, float* c, const unsigned* a, unsigned b0,
                                 unsigned b1) {
  static float left[16][16], right[16][8];
  const auto element = [&](unsigned pair, int i) {
    const unsigned short bits = pair >> i % 2 * 16;
    return *type == 'b' ? __builtin_bit_cast(float, (unsigned)bits << 16)
                        : (float)__builtin_bit_cast(_Float16, bits);
  };
  const int group = threadIdx.x % 32 >> 2, thread = threadIdx.x % 4;
  for (int i = 0; i < 8; ++i) {
    const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
    left[row][thread * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(a[i / 2], i);
  }
  for (int i = 0; i < 4; ++i)
    right[thread * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(i < 2 ? b0 : b1, i);
  mock_barrier(true);
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 16; ++k)
      c[i] += left[i < 2 ? group : group + 8][k] * right[k][thread * 2 + (i & 1)];
  }
  mock_barrier(true);
}
#define MULTIPLY mock_multiply

inline void* __cvta_global_to_generic(unsigned long long address) {
  return (void*)(address << 16 >> 16);
}
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

#define MOCK_MATH(Result, name, parameters, ...)                             \
  namespace f32_math {                                                       \
  using T = float;                                                           \
  inline Result name parameters { return __builtin_##name##f(__VA_ARGS__); } \
  }                                                                          \
  namespace f64_math {                                                       \
  using T = double;                                                          \
  inline Result name parameters { return __builtin_##name(__VA_ARGS__); }    \
  }                                                                          \
  using f32_math::name;                                                      \
  using f64_math::name
#define MOCK_UNARY(name) MOCK_MATH(T, name, (T x), x)
#define MOCK_BINARY(name) MOCK_MATH(T, name, (T x, T y), x, y)
MOCK_UNARY(sqrt);
MOCK_UNARY(exp);
MOCK_UNARY(log);
MOCK_UNARY(log1p);
MOCK_UNARY(sin);
MOCK_UNARY(cos);
MOCK_UNARY(atan);
MOCK_UNARY(tanh);
MOCK_UNARY(erf);
MOCK_UNARY(floor);
MOCK_UNARY(ceil);
MOCK_UNARY(rint);
MOCK_UNARY(fabs);
MOCK_BINARY(pow);
MOCK_BINARY(fmod);
MOCK_BINARY(fmax);
MOCK_BINARY(fmin);
MOCK_BINARY(copysign);
MOCK_MATH(T, fma, (T x, T y, T z), x, y, z);
MOCK_MATH(T, ldexp, (T x, int e), x, e);
MOCK_MATH(int, ilogb, (T x), x);

template <class T>
bool isnan(T x) {
  return __builtin_isnan(x);
}
template <class T>
bool isinf(T x) {
  return __builtin_isinf(x);
}

// For an entry with one parameter. It has the layout of `Launcher` in cuda.h.
template <class Parameter>
Parameter mock_parameter(void (*)(Parameter));
struct MockLauncher {
  decltype(sizeof(0)) parameter_bytes;
  unsigned most_threads;
  void (*run)(const void*);
  unsigned* indices;
  void (**barrier)(bool);
};
#define MOCK_ENTRY(entry, threads)                                                     \
  using entry##_parameter = decltype(mock_parameter(entry));                           \
  extern "C" const MockLauncher entry##_launcher{                                      \
      sizeof(entry##_parameter), threads,                                              \
      [](const void* given) { entry(*static_cast<const entry##_parameter*>(given)); }, \
      &blockIdx.x, &mock_barrier};
// NOLINTEND
