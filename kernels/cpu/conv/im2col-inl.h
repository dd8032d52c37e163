// Defines what im2col.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/conv/im2col.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Runs are short where there are few channels, and a call to `memcpy` would take longer than they.
HWY_INLINE void copy_run(const float* from, std::int64_t count, float* to) {
  if (count < kLanes) {
    const FirstLanes lanes{static_cast<std::size_t>(count)};
    lanes.store(lanes.load(from), to);
    return;
  }
  const Vector last = load(from + count - kLanes);
  HWY_UNROLL(1)
  for (std::int64_t i = 0; i + kLanes < count; i += kLanes) store(load(from + i), to + i);
  store(last, to + count - kLanes);
}

void gather_rows(const Windows& geometry, const float* input, Range pixels, Range channels,
                 float* rows) {
  const Windows windows = geometry;
  const std::int64_t size = windows.height.taps * windows.width.taps * channels.size();
  const bool adjacent = windows.width.dilation == 1 && channels.size() == windows.channels;
  windows.for_each(pixels, [&](std::int64_t image, std::int64_t y, std::int64_t x) HWY_ATTR {
    const Range down = windows.height.taps_inside(y);
    const Range across = windows.width.taps_inside(x);
    if (down.size() < windows.height.taps || across.size() < windows.width.taps) {
      std::fill_n(rows, size, 0.0F);
    }
    const std::int64_t taps_per_run = adjacent ? across.size() : 1;
    for (std::int64_t i = down.begin; i < down.end; ++i) {
      for (std::int64_t j = across.begin; j < across.end; j += taps_per_run) {
        copy_run(input + image + windows.offset(y, x, i, j) + channels.begin,
                 taps_per_run * channels.size(),
                 rows + (i * windows.width.taps + j) * channels.size());
      }
    }
    rows += size;
  });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(gather_rows);

void im2col(const Windows& windows, const float* input, Range pixels, Range channels, float* rows) {
  HWY_DYNAMIC_DISPATCH(gather_rows)(windows, input, pixels, channels, rows);
}

}  // namespace plait::cpu
#endif
