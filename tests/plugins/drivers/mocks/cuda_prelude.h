// CUDA C++'s built-ins, for the host's compiler. It includes nothing, so that it compiles quickly.
#pragma once

// NOLINTBEGIN
#define __global__ __attribute__((visibility("hidden")))
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(size)

static struct {
  struct {
    unsigned x, y;
  } block;
  struct {
    unsigned x;
  } thread;
} mock_indices;
static void (*mock_barrier)();
#define blockIdx mock_indices.block
#define threadIdx mock_indices.thread
#define __syncthreads() mock_barrier()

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

inline void* __cvta_global_to_generic(unsigned long long address) {
  return (void*)(address << 16 >> 16);
}
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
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
  void (**barrier)();
};
#define MOCK_ENTRY(entry, threads)                                                     \
  using entry##_parameter = decltype(mock_parameter(entry));                           \
  extern "C" const MockLauncher entry##_launcher{                                      \
      sizeof(entry##_parameter), threads,                                              \
      [](const void* given) { entry(*static_cast<const entry##_parameter*>(given)); }, \
      &blockIdx.x, &mock_barrier};
// NOLINTEND
