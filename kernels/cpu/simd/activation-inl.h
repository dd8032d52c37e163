// Applies an `Activation` to results that a kernel has just stored.

#if defined(PLAIT_KERNELS_CPU_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_ACTIVATION_INL_H
#undef PLAIT_KERNELS_CPU_ACTIVATION_INL_H
#else
#define PLAIT_KERNELS_CPU_ACTIVATION_INL_H
#endif

#include <cstdint>
#include <utility>

#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

template <class Function>
HWY_INLINE void map_in_place(const Function& function, float* data, std::int64_t rows,
                             std::int64_t columns, std::int64_t stride) {
  for (std::int64_t row = 0; row < rows; ++row) {
    float* values = data + row * stride;
    // The functions are long chains of dependent steps. Written side by side, several overlap
    // further than the CPU would manage by itself.
    std::int64_t done = 0;
    for (; done + 4 * kLanes <= columns; done += 4 * kLanes) {
      Vector results[4];
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) results[i] = function(load(values + done + i * kLanes));
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) store(results[i], values + done + i * kLanes);
    }
    for_each_vector(columns - done, [&](std::int64_t i, auto lanes) HWY_ATTR {
      lanes.store(function(lanes.load(values + done + i)), values + done + i);
    });
  }
}

template <Vector (*function)(Vector)>
void map_in_place(float* data, std::int64_t rows, std::int64_t columns, std::int64_t stride) {
  map_in_place([](Vector x) HWY_ATTR { return function(x); }, data, rows, columns, stride);
}

/// Applies `activation` to `rows` rows of `columns` floats that start `stride` apart.
inline void activate(Activation activation, float* data, std::int64_t rows, std::int64_t columns,
                     std::int64_t stride) {
  if (columns == stride) columns *= std::exchange(rows, 1);
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: map_in_place<relu>(data, rows, columns, stride); break;
    case Activation::gelu_erf: map_in_place<gelu_erf>(data, rows, columns, stride); break;
    case Activation::gelu_tanh: map_in_place<gelu_tanh>(data, rows, columns, stride); break;
    case Activation::sigmoid: map_in_place<sigmoid>(data, rows, columns, stride); break;
    case Activation::tanh: map_in_place<tanh>(data, rows, columns, stride); break;
  }
}

/// The rest of the epilogue, for rows that have their bias and their residual.
HWY_INLINE void finish_sums(const Epilogue& epilogue, float* data, std::int64_t rows,
                            std::int64_t columns, std::int64_t stride) {
  if (epilogue.activation != Activation::none)
    activate(epilogue.activation, data, rows, columns, stride);
  if (epilogue.fused_activation != nullptr)
    epilogue.fused_activation->apply(data, rows, columns, stride);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
