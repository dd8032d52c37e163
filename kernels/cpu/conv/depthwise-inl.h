// Defines what depthwise.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/elementwise/chain.h"
#include "kernels/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <bool kGathers>
void sum_windows(const Depthwise& conv, Range pixels) {
  const Windows windows = conv.windows;
  const std::int64_t filters = conv.filters;
  const std::int64_t step_x = windows.width.dilation * windows.channels;
  const std::int64_t step_y = windows.height.dilation * windows.width.input * windows.channels;
  const float* const input = conv.input;
  const float* const weights = conv.weights;
  const float* const bias = conv.epilogue.bias;
  const float* const residual = conv.epilogue.residual;
  float* const output = conv.output;
  std::int64_t at = pixels.begin * filters;
  windows.for_each(pixels, [&](std::int64_t image, std::int64_t y, std::int64_t x) HWY_ATTR {
    const Range down = windows.height.taps_inside(y);
    const Range across = windows.width.taps_inside(x);
    const std::int64_t corner = image + windows.offset(y, x, 0, 0);
    const auto compute = [&]<int kVectors>(std::int64_t first, auto lanes) HWY_ATTR {
      Vector sums[kVectors];
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = bias != nullptr ? lanes.load(bias + first + v * kLanes) : zero();
      }
      for (std::int64_t i = down.begin; i < down.end; ++i) {
        HWY_UNROLL(1)
        for (std::int64_t j = across.begin; j < across.end; ++j) {
          const float* pixel = input + (corner + i * step_y + j * step_x);
          const float* tap = weights + (i * windows.width.taps + j) * filters;
          for (int v = 0; v < kVectors; ++v) {
            const std::int64_t filter = first + v * kLanes;
            const hn::RebindToSigned<Floats> indices;
            const Vector value =
                kGathers
                    ? hn::GatherIndex(kFloats, pixel, hn::LoadU(indices, conv.sources + filter))
                    : lanes.load(pixel + filter);
            sums[v] = hn::MulAdd(value, lanes.load(tap + filter), sums[v]);
          }
        }
      }
      for (int v = 0; v < kVectors; ++v) {
        const std::int64_t offset = at + first + v * kLanes;
        if (residual != nullptr) sums[v] = hn::Add(sums[v], lanes.load(residual + offset));
        lanes.store(sums[v], output + offset);
      }
    };
    constexpr int kMostVectors = 4;
    std::int64_t done = 0;
    for (; !kGathers && done + kMostVectors * kLanes <= filters; done += kMostVectors * kLanes) {
      compute.template operator()<kMostVectors>(done, AllLanes{});
    }
    for_each_vector(filters - done, [&](std::int64_t i, auto lanes) HWY_ATTR {
      compute.template operator()<1>(done + i, lanes);
    });
    at += filters;
  });
}

void depthwise_pixels(const Depthwise& conv, Range pixels) {
  // Few enough to be in the nearest cache still for the activation.
  constexpr std::int64_t kFloatsAtOnce = 2048;
  const std::int64_t step = ceil_div(kFloatsAtOnce, conv.filters);
  for (std::int64_t first = pixels.begin; first < pixels.end; first += step) {
    const Range some{first, std::min(first + step, pixels.end)};
    (conv.sources != nullptr ? sum_windows<true> : sum_windows<false>)(conv, some);
    float* results = conv.output + first * conv.filters;
    const std::int64_t count = some.size() * conv.filters;
    activate(conv.epilogue.activation, results, 1, count, count);
    if (conv.epilogue.fused_activation != nullptr)
      conv.epilogue.fused_activation->apply(results, 1, count, count);
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(depthwise_pixels);

void convolve_depthwise(const Depthwise& conv, Range pixels) {
  HWY_DYNAMIC_DISPATCH(depthwise_pixels)(conv, pixels);
}

}  // namespace plait::cpu
#endif
