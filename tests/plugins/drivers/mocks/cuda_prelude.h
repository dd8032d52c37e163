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
} stand_in_indices;
static void (*stand_in_barrier)();
#define blockIdx stand_in_indices.block
#define threadIdx stand_in_indices.thread
#define __syncthreads() stand_in_barrier()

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

#define STAND_IN_MATH(Result, name, parameters, ...)                         \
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
#define STAND_IN_UNARY(name) STAND_IN_MATH(T, name, (T x), x)
#define STAND_IN_BINARY(name) STAND_IN_MATH(T, name, (T x, T y), x, y)
STAND_IN_UNARY(sqrt);
STAND_IN_UNARY(exp);
STAND_IN_UNARY(log);
STAND_IN_UNARY(log1p);
STAND_IN_UNARY(sin);
STAND_IN_UNARY(cos);
STAND_IN_UNARY(atan);
STAND_IN_UNARY(tanh);
STAND_IN_UNARY(erf);
STAND_IN_UNARY(floor);
STAND_IN_UNARY(ceil);
STAND_IN_UNARY(rint);
STAND_IN_UNARY(fabs);
STAND_IN_BINARY(pow);
STAND_IN_BINARY(fmod);
STAND_IN_BINARY(fmax);
STAND_IN_BINARY(fmin);
STAND_IN_BINARY(copysign);
STAND_IN_MATH(T, fma, (T x, T y, T z), x, y, z);
STAND_IN_MATH(T, ldexp, (T x, int e), x, e);
STAND_IN_MATH(int, ilogb, (T x), x);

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
Parameter stand_in_parameter(void (*)(Parameter));
struct StandInLauncher {
  decltype(sizeof(0)) parameter_bytes;
  unsigned most_threads;
  void (*run)(const void*);
  unsigned* indices;
  void (**barrier)();
};
#define STAND_IN_ENTRY(entry, threads)                                                 \
  using entry##_parameter = decltype(stand_in_parameter(entry));                       \
  extern "C" const StandInLauncher entry##_launcher{                                   \
      sizeof(entry##_parameter), threads,                                              \
      [](const void* given) { entry(*static_cast<const entry##_parameter*>(given)); }, \
      &blockIdx.x, &stand_in_barrier};
// NOLINTEND
