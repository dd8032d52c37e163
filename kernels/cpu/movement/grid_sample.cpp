#include "kernels/cpu/movement/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

namespace plait::cpu {
namespace {

/// The taps of a block of points, which stay in the cache while all the channels are read.
constexpr std::int64_t kBlockTaps = 2048;
constexpr std::int64_t kOutside = -1;

struct Tap {
  std::int64_t pixel;
  float weight;
};

/// NaN gives 0.
std::int64_t whole(float x) {
  return std::isnan(x) ? 0 : static_cast<std::int64_t>(std::clamp(x, -0x1p62F, 0x1p62F));
}

std::int64_t pixel_at(const GridSample& sampling, float index, std::int64_t size) {
  const std::int64_t pixel = whole(index);
  if (pixel >= 0 && pixel < size && !std::isnan(index)) return pixel;
  if (sampling.padding == GridSample::Padding::zeros) return kOutside;
  if (sampling.padding == GridSample::Padding::border) return pixel > 0 ? size - 1 : 0;
  const std::int64_t period = sampling.aligned ? 2 * size - 2 : 2 * size;
  if (period == 0) return 0;
  const std::int64_t phase = (pixel % period + period) % period;
  return std::min(phase, period - phase - (sampling.aligned ? 0 : 1));
}

template <std::size_t kTaps>
std::array<Tap, kTaps> taps_along(const GridSample& sampling, float at, std::int64_t size) {
  const auto length = static_cast<float>(size);
  if (!sampling.in_pixels) {
    at = sampling.aligned ? (at + 1) * 0.5F * (length - 1) : ((at + 1) * length - 1) * 0.5F;
  }
  // Further out, every tap reads the same; and an infinity would make the weights NaN.
  if (sampling.padding != GridSample::Padding::reflection) at = std::clamp(at, -3.0F, length + 2);
  const auto tap = [&](float index, float weight) {
    return Tap{pixel_at(sampling, index, size), weight};
  };
  if constexpr (kTaps == 1) {
    return {tap(std::nearbyint(at), 1)};
  } else {
    const float low = std::floor(at);
    const float t = at - low;
    if constexpr (kTaps == 2) {
      return {tap(low, 1 - t), tap(low + 1, t)};
    } else {
      constexpr float kA = -0.75;
      const auto near = [](float d) { return (d * (kA + 2) - (kA + 3)) * d * d + 1; };
      const auto far = [](float d) { return (((d - 5) * d + 8) * d - 4) * kA; };
      return {tap(low - 1, far(t + 1)), tap(low, near(t)), tap(low + 1, near(1 - t)),
              tap(low + 2, far(2 - t))};
    }
  }
}

/// Lists every combination of the taps along the axes.
template <std::size_t kTaps>
void find_taps(const GridSample& sampling, const float* coordinates, Tap* taps) {
  taps[0] = {0, 1};
  std::size_t count = 1;
  const float* at = coordinates + sampling.sizes.size();
  for (const std::int64_t size : sampling.sizes) {
    const auto along = taps_along<kTaps>(sampling, *--at, size);
    for (std::size_t i = count; i-- > 0;) {
      const Tap outer = taps[i];
      for (std::size_t j = 0; j < kTaps; ++j) {
        const bool outside = outer.pixel == kOutside || along[j].pixel == kOutside;
        taps[i * kTaps + j] = {outside ? kOutside : outer.pixel * size + along[j].pixel,
                               outer.weight * along[j].weight};
      }
    }
    count *= kTaps;
  }
}

template <class Count>
void blend(const float* plane, const Tap* taps, Count each, std::int64_t points, float* to) {
  const auto term = [&](const Tap& tap) {
    return (tap.pixel == kOutside ? 0 : plane[tap.pixel]) * tap.weight;
  };
  for (std::int64_t point = 0; point < points; ++point, taps += each) {
    float sum = term(taps[0]);
    for (std::int64_t i = 1; i < each; ++i) sum += term(taps[i]);
    to[point] = sum;
  }
}

}  // namespace

void grid_sample(const GridSample& sampling, const float* images, const float* coordinates,
                 float* output, Range points) {
  const auto find = sampling.taps == 1   ? find_taps<1>
                    : sampling.taps == 2 ? find_taps<2>
                                         : find_taps<4>;
  const std::int64_t axes = std::ssize(sampling.sizes);
  const std::int64_t pixels = std::reduce(sampling.sizes.begin(), sampling.sizes.end(),
                                          std::int64_t{1}, std::multiplies<>());
  std::int64_t each = 1;
  for (std::int64_t axis = 0; axis < axes; ++axis) each *= sampling.taps;
  const std::int64_t block = std::clamp<std::int64_t>(points.size(), 1, ceil_div(kBlockTaps, each));
  std::vector<Tap> taps(block * each);
  for (std::int64_t point = points.begin; point < points.end;) {
    const std::int64_t first = point % sampling.points;
    const std::int64_t count = std::min({block, sampling.points - first, points.end - point});
    for (std::int64_t i = 0; i < count; ++i) {
      find(sampling, coordinates + (point + i) * axes, &taps[i * each]);
    }
    for (std::int64_t channel = 0; channel < sampling.channels; ++channel) {
      const std::int64_t plane = point / sampling.points * sampling.channels + channel;
      const float* from = images + plane * pixels;
      float* to = output + plane * sampling.points + first;
      each == 4 ? blend(from, taps.data(), std::integral_constant<std::int64_t, 4>(), count, to)
                : blend(from, taps.data(), each, count, to);
    }
    point += count;
  }
}

}  // namespace plait::cpu
