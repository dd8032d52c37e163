// Defines what pool.h declares. dispatch.cpp reads this file once for each target.

#include <cstdint>

#include "kernels/cpu/conv/pool.h"
#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <bool kMax>
void fold_windows(const Windows windows, bool count_padding, const float* input, float* output,
                  Range pixels) {
  const std::int64_t step_x = windows.width.dilation * windows.channels;
  const std::int64_t step_y = windows.height.dilation * windows.width.input * windows.channels;
  float* to = output + pixels.begin * windows.channels;
  windows.for_each(pixels, [&](std::int64_t image, std::int64_t y, std::int64_t x) HWY_ATTR {
    const Range down = windows.height.taps_inside(y);
    const Range across = windows.width.taps_inside(x);
    const std::int64_t corner = image + windows.offset(y, x, down.begin, across.begin);
    const std::int64_t count = count_padding
                                   ? windows.height.padded_taps(y) * windows.width.padded_taps(x)
                                   : down.size() * across.size();
    for_each_vector(windows.channels, [&](std::int64_t channel, auto lanes) HWY_ATTR {
      Vector result = splat(kMax ? -kInfinity : 0);
      for (std::int64_t i = 0; i < down.size(); ++i) {
        HWY_UNROLL(1)
        for (std::int64_t j = 0; j < across.size(); ++j) {
          const Vector value = lanes.load(input + (corner + i * step_y + j * step_x + channel));
          result = kMax ? maximum(value, result) : hn::Add(value, result);
        }
      }
      lanes.store(kMax ? result : hn::Div(result, splat(static_cast<float>(count))), to + channel);
    });
    to += windows.channels;
  });
}

void pool_pixels(Pooling pooling, const Windows& windows, const float* input, float* output,
                 Range pixels) {
  if (pooling == Pooling::max) {
    fold_windows<true>(windows, false, input, output, pixels);
  } else {
    fold_windows<false>(windows, pooling == Pooling::average_with_padding, input, output, pixels);
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(pool_pixels);

void pool(Pooling pooling, const Windows& windows, const float* input, float* output,
          Range pixels) {
  HWY_DYNAMIC_DISPATCH(pool_pixels)(pooling, windows, input, output, pixels);
}

}  // namespace plait::cpu
#endif
