// Defines what pool.h declares. dispatch_windows.cpp reads this file once for each target.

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

void max_bytes(const Windows& geometry, const std::uint8_t* input, std::uint8_t* output,
               Range pixels) {
  const hn::Repartition<std::uint8_t, Floats> tag;
  const Windows windows = geometry;
  std::uint8_t* to = output + pixels.begin * windows.channels;
  windows.for_each(pixels, [&](std::int64_t image, std::int64_t y, std::int64_t x) HWY_ATTR {
    const Range down = windows.height.taps_inside(y);
    const Range across = windows.width.taps_inside(x);
    for (std::int64_t channel = 0; channel < windows.channels; channel += 4 * kLanes) {
      const auto left = static_cast<std::size_t>(windows.channels - channel);
      auto result = hn::Zero(tag);
      for (std::int64_t i = down.begin; i < down.end; ++i) {
        for (std::int64_t j = across.begin; j < across.end; ++j) {
          const std::uint8_t* pixel = input + (image + windows.offset(y, x, i, j));
          result = hn::Max(result, hn::LoadN(tag, pixel + channel, left));
        }
      }
      hn::StoreN(result, tag, to + channel, left);
    }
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
HWY_EXPORT(max_bytes);

void pool_bytes(const Windows& windows, const std::uint8_t* input, std::uint8_t* output,
                Range pixels) {
  HWY_DYNAMIC_DISPATCH(max_bytes)(windows, input, output, pixels);
}

void pool(Pooling pooling, const Windows& windows, const float* input, float* output,
          Range pixels) {
  HWY_DYNAMIC_DISPATCH(pool_pixels)(pooling, windows, input, output, pixels);
}

}  // namespace plait::cpu
#endif
