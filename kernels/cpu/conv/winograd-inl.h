// Defines what winograd.h declares. dispatch_windows.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/cpu/conv/im2col.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/elementwise/chain.h"
#include "kernels/cpu/simd/activation-inl.h"

#ifndef PLAIT_KERNELS_CPU_WINOGRAD_SHARED
#define PLAIT_KERNELS_CPU_WINOGRAD_SHARED
namespace plait::cpu {
namespace {

// Side 4 interpolates at 0, ±kNear, ±kFar and infinity. With the customary ±1 and ±2 the
// transforms' coefficients lie further apart, and rounding errors are larger.
constexpr float kNear = 0.625F;
constexpr float kFar = 1.5F;

/// The scratch area holds a tiles × channels matrix for each point, then a tiles × filters one for
/// each. An odd number of cache lines from one to the next spreads a tile over the cache's sets.
constexpr std::int64_t scratch_stride(std::int64_t tiles, std::int64_t width) {
  return round_up(tiles * width, 32) + 16;
}

constexpr std::int64_t products_offset(const Winograd& conv, Range batch) {
  return winograd_points(conv.side) * scratch_stride(batch.size(), conv.windows.channels);
}

}  // namespace
}  // namespace plait::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Each transform of a tile is one of a line, applied down and then across.
template <int Side>
HWY_INLINE void transform_input_line(const Vector (&in)[Side + 2], Vector (&out)[Side + 2]) {
  if constexpr (Side == 2) {
    out[0] = hn::Sub(in[2], in[0]);
    out[1] = hn::Add(in[2], in[1]);
    out[2] = hn::Sub(in[2], in[1]);
    out[3] = hn::Sub(in[3], in[1]);
  } else {
    const Vector product = splat(kNear * kNear * kFar * kFar);
    const Vector sum = splat(kNear * kNear + kFar * kFar);
    const Vector near_even = hn::NegMulAdd(splat(kFar * kFar), in[2], in[4]);
    const Vector near_odd = hn::NegMulAdd(splat(kFar * kFar), in[1], in[3]);
    const Vector far_even = hn::NegMulAdd(splat(kNear * kNear), in[2], in[4]);
    const Vector far_odd = hn::NegMulAdd(splat(kNear * kNear), in[1], in[3]);
    out[0] = hn::MulAdd(product, in[0], hn::NegMulAdd(sum, in[2], in[4]));
    out[1] = hn::MulAdd(splat(kNear), near_odd, near_even);
    out[2] = hn::NegMulAdd(splat(kNear), near_odd, near_even);
    out[3] = hn::MulAdd(splat(kFar), far_odd, far_even);
    out[4] = hn::NegMulAdd(splat(kFar), far_odd, far_even);
    out[5] = hn::MulAdd(product, in[1], hn::NegMulAdd(sum, in[3], in[5]));
  }
}

template <int Side>
HWY_INLINE void transform_output_line(const Vector (&in)[Side + 2], Vector (&out)[Side]) {
  const Vector near_even = hn::Add(in[1], in[2]);
  const Vector near_odd = hn::Sub(in[1], in[2]);
  if constexpr (Side == 2) {
    out[0] = hn::Add(in[0], near_even);
    out[1] = hn::Add(in[3], near_odd);
  } else {
    const Vector far_even = hn::Add(in[3], in[4]);
    const Vector far_odd = hn::Sub(in[3], in[4]);
    out[0] = hn::Add(hn::Add(in[0], near_even), far_even);
    out[1] = hn::MulAdd(splat(kNear), near_odd, hn::Mul(splat(kFar), far_odd));
    out[2] = hn::MulAdd(splat(kNear * kNear), near_even, hn::Mul(splat(kFar * kFar), far_even));
    out[3] = hn::MulAdd(splat(kNear * kNear * kNear), near_odd,
                        hn::MulAdd(splat(kFar * kFar * kFar), far_odd, in[5]));
  }
}

/// Calls `body(i)` for i from 0 to `Count`, unrolled.
template <int Count, typename Body>
HWY_INLINE void unrolled(const Body& body) {
  HWY_UNROLL(6)
  for (int i = 0; i < Count; ++i) body(i);
}

/// The windows that tiles read.
Windows tile_windows(const Winograd& conv) {
  Windows tiles = conv.windows;
  for (WindowAxis* axis : {&tiles.height, &tiles.width}) {
    axis->output = ceil_div(axis->output, conv.side);
    axis->taps = conv.side + 2;
    axis->stride = conv.side;
  }
  return tiles;
}

template <int Side>
void transform_input_tiles(const Winograd& conv, Range batch, Range tiles, float* scratch) {
  constexpr int kSpan = Side + 2;
  const Windows windows = tile_windows(conv);
  const std::int64_t channels = windows.channels;
  const std::int64_t row_stride = windows.width.input * channels;
  const std::int64_t point_stride = scratch_stride(batch.size(), channels);
  const float* input = conv.input;
  float* to = scratch + (tiles.begin - batch.begin) * channels;

  const auto transform = [&](const auto& read) HWY_ATTR {
    for_each_vector(channels, [&](std::int64_t channel, auto lanes) HWY_ATTR {
      Vector across[kSpan][kSpan];
      unrolled<kSpan>([&](int i) HWY_ATTR {
        Vector line[kSpan];
        unrolled<kSpan>([&](int j) HWY_ATTR { line[j] = read(i, j, channel, lanes); });
        transform_input_line<Side>(line, across[i]);
      });
      unrolled<kSpan>([&](int j) HWY_ATTR {
        Vector line[kSpan];
        Vector result[kSpan];
        unrolled<kSpan>([&](int i) HWY_ATTR { line[i] = across[i][j]; });
        transform_input_line<Side>(line, result);
        unrolled<kSpan>([&](int i) HWY_ATTR {
          lanes.store(result[i], to + (i * kSpan + j) * point_stride + channel);
        });
      });
    });
  };

  windows.for_each(tiles, [&](std::int64_t image, std::int64_t y, std::int64_t x) HWY_ATTR {
    const Range down = windows.height.taps_inside(y);
    const Range across = windows.width.taps_inside(x);
    const std::int64_t corner = image + windows.offset(y, x, 0, 0);
    transform([&](int i, int j, std::int64_t channel, auto lanes) HWY_ATTR {
      return down.contains(i) && across.contains(j)
                 ? lanes.load(input + (corner + i * row_stride + j * channels + channel))
                 : zero();
    });
    to += channels;
  });
}

/// A bit for each pixel of a tile of side 2 whose window holds an outlier: a pixel far larger than
/// another, where zeros count as 1. Its share cancels between the points, and would leave a
/// rounding error even under a weight of 0.
std::uint32_t near_outliers(const Winograd& conv, const Windows& tiles, std::int64_t image,
                            std::int64_t y, std::int64_t x) {
  constexpr float kWidestRatio = 256;
  const Range down = tiles.height.taps_inside(y);
  const Range across = tiles.width.taps_inside(x);
  const std::int64_t input = image * tiles.height.input * tiles.width.input * tiles.channels;
  float sizes[4][4] = {};  // 0 for padding, and -1 for a pixel of zeros.
  for (std::int64_t i = down.begin; i < down.end; ++i) {
    for (std::int64_t j = across.begin; j < across.end; ++j) {
      const float* pixel = conv.input + (input + tiles.offset(y, x, i, j));
      Vector largest = zero();
      for_each_vector(tiles.channels, [&](std::int64_t channel, auto lanes) HWY_ATTR {
        largest = hn::Max(largest, hn::Abs(lanes.load(pixel + channel)));
      });
      const float size = hn::ReduceMax(kFloats, largest);
      sizes[i][j] = size > 0 ? size : -1;
    }
  }
  const auto is_uneven = [&](int top, int left, int span) {
    float most = 0;
    float least = std::numeric_limits<float>::max();
    for (int i = top; i < top + span; ++i) {
      for (int j = left; j < left + span; ++j) {
        most = std::max(most, sizes[i][j]);
        least = std::min(least, sizes[i][j] != 0 ? std::abs(sizes[i][j]) : least);
      }
    }
    return most > least * kWidestRatio;
  };
  std::uint32_t pixels = 0;
  if (!is_uneven(0, 0, 4)) return pixels;
  for (int i = 0; i < 4; ++i) {
    const bool exists =
        2 * y + i / 2 < conv.windows.height.output && 2 * x + i % 2 < conv.windows.width.output;
    if (exists && is_uneven(i / 2, i % 2, 3)) pixels |= 1U << i;
  }
  return pixels;
}

/// Computes by the direct method the pixels of a tile that have a bit in `pixels`, row after row.
/// `corner` is the number of the tile's first pixel.
HWY_NOINLINE void recompute(const Winograd& conv, std::int64_t corner, std::uint32_t pixels) {
  const std::int64_t size_k = conv.windows.patch_size();
  std::vector<float> patch(static_cast<std::size_t>(size_k));
  for (std::int64_t i = 0; i < conv.side * conv.side; ++i) {
    if ((pixels >> i & 1U) == 0) continue;
    const std::int64_t pixel = corner + i / conv.side * conv.windows.width.output + i % conv.side;
    im2col(conv.windows, conv.input, {pixel, pixel + 1}, {0, conv.windows.channels}, patch.data());
    Epilogue epilogue = conv.epilogue;
    if (epilogue.residual != nullptr) epilogue.residual += pixel * conv.filters;
    gemm({.left = patch.data(),
          .left_stride = size_k,
          .right = conv.direct_weights,
          .size_k = size_k,
          .columns = conv.filters,
          .output = conv.output + pixel * conv.filters,
          .output_stride = conv.filters,
          .epilogue = epilogue},
         {0, 1}, {0, panel_count(conv.filters)});
  }
}

template <int Side>
void transform_output_tiles(const Winograd& conv, Range batch, Range tiles, const float* scratch) {
  constexpr int kSpan = Side + 2;
  const std::int64_t filters = conv.filters;
  const std::int64_t height = conv.windows.height.output;
  const std::int64_t width = conv.windows.width.output;
  const std::int64_t point_stride = scratch_stride(batch.size(), filters);
  const auto [bias, residual, activation, fused_activation] = conv.epilogue;
  float* output = conv.output;
  const float* from =
      scratch + products_offset(conv, batch) + (tiles.begin - batch.begin) * filters;

  const Windows inputs = tile_windows(conv);
  const Windows windows{.height = {height, ceil_div(height, Side), Side, Side},
                        .width = {width, ceil_div(width, Side), Side, Side},
                        .channels = filters};
  windows.for_each(tiles, [&](std::int64_t image, std::int64_t y, std::int64_t x) HWY_ATTR {
    const std::int64_t rows = windows.height.taps_inside(y).size();
    const std::int64_t columns = windows.width.taps_inside(x).size();
    const std::int64_t corner = image + windows.offset(y, x, 0, 0);
    std::uint32_t spoilt =
        Side == 2 ? near_outliers(conv, inputs, image / (height * width * filters), y, x) : 0;
    for_each_vector(filters, [&](std::int64_t filter, auto lanes) HWY_ATTR {
      Vector across[kSpan][Side];
      unrolled<kSpan>([&](int i) HWY_ATTR {
        Vector line[kSpan];
        unrolled<kSpan>([&](int j) HWY_ATTR {
          line[j] = lanes.load(from + (i * kSpan + j) * point_stride + filter);
        });
        transform_output_line<Side>(line, across[i]);
      });
      const Vector offset = bias != nullptr ? lanes.load(bias + filter) : zero();
      for (int j = 0; j < columns; ++j) {
        Vector line[kSpan];
        Vector result[Side];
        unrolled<kSpan>([&](int i) HWY_ATTR { line[i] = across[i][j]; });
        transform_output_line<Side>(line, result);
        unrolled<Side>([&](int i) HWY_ATTR {
          if (i >= rows) return;
          if (!hn::AllTrue(kFloats, hn::IsFinite(result[i]))) spoilt |= 1U << (i * Side + j);
          const std::int64_t at = corner + (i * width + j) * filters + filter;
          Vector value = hn::Add(result[i], offset);
          if (residual != nullptr) value = hn::Add(value, lanes.load(residual + at));
          lanes.store(activation == Activation::relu ? relu(value) : value, output + at);
        });
      }
    });
    if (activation != Activation::relu) {
      activate(activation, output + corner, rows, columns * filters, width * filters);
    }
    if (fused_activation != nullptr)
      fused_activation->apply(output + corner, rows, columns * filters, width * filters);
    if (spoilt != 0) recompute(conv, corner / filters, spoilt);
    from += filters;
  });
}

void transform_input(const Winograd& conv, Range batch, Range tiles, float* scratch) {
  (conv.side == 2 ? transform_input_tiles<2> : transform_input_tiles<4>)(conv, batch, tiles,
                                                                         scratch);
}

void transform_output(const Winograd& conv, Range batch, Range tiles, const float* scratch) {
  (conv.side == 2 ? transform_output_tiles<2> : transform_output_tiles<4>)(conv, batch, tiles,
                                                                           scratch);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

namespace {

/// What each of a line's three taps contributes to each point.
std::vector<std::array<double, 3>> weight_transform(std::int64_t side) {
  const std::vector<double> points = side == 2 ? std::vector<double>{0, 1, -1}
                                               : std::vector<double>{0, kNear, -kNear, kFar, -kFar};
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    rows.push_back({1 / divisor, point / divisor, point * point / divisor});
  }
  rows.push_back({0, 0, 1});  // The point at infinity.
  return rows;
}

}  // namespace

HWY_EXPORT(transform_input);
HWY_EXPORT(transform_output);

void pack_winograd_weights(std::int64_t side, const float* weights, std::int64_t filters,
                           std::int64_t channels, float* packed) {
  constexpr std::int64_t kTaps = 9;
  const auto transform = weight_transform(side);
  const std::int64_t width = panel_width();
  const std::int64_t panel_size = channels * width;
  const std::int64_t matrix_size = packed_size(channels, filters);
  // Packing only moves elements, so a point's panel is a weighted sum of the taps' panels.
  std::vector<float> storage(static_cast<std::size_t>(kTaps * panel_size));
  float* taps = storage.data();
  for (std::int64_t first = 0; first < filters; first += width) {
    for (std::int64_t tap = 0; tap < kTaps; ++tap) {
      pack({weights + first * channels * kTaps + tap, channels, std::min(width, filters - first),
            kTaps, channels * kTaps},
           {0, 1}, taps + tap * panel_size);
    }
    float* to = packed + first * channels;
    for (const auto& down : transform) {
      for (const auto& across : transform) {
        std::array<double, kTaps> factors{};
        for (std::size_t tap = 0; tap < kTaps; ++tap)
          factors[tap] = down[tap / 3] * across[tap % 3];
        for (std::int64_t i = 0; i < panel_size; ++i) {
          double sum = 0;
          for (int tap = 0; tap < kTaps; ++tap) sum += factors[tap] * taps[tap * panel_size + i];
          to[i] = static_cast<float>(sum);
        }
        to += matrix_size;
      }
    }
  }
}

std::int64_t winograd_scratch_size(std::int64_t side, std::int64_t channels, std::int64_t filters,
                                   std::int64_t tiles) {
  return winograd_points(side) * (scratch_stride(tiles, channels) + scratch_stride(tiles, filters));
}

void winograd_transform_input(const Winograd& conv, Range batch, Range tiles, float* scratch) {
  HWY_DYNAMIC_DISPATCH(transform_input)(conv, batch, tiles, scratch);
}

void winograd_multiply(const Winograd& conv, Range batch, Range points, float* scratch) {
  const std::int64_t channels = conv.windows.channels;
  const std::int64_t matrix_size = packed_size(channels, conv.filters);
  float* products = scratch + products_offset(conv, batch);
  for (std::int64_t point = points.begin; point < points.end; ++point) {
    const float* weights = conv.weights + point * matrix_size;
    gemm({.left = scratch + point * scratch_stride(batch.size(), channels),
          .left_stride = channels,
          .right = weights,
          .size_k = channels,
          .columns = conv.filters,
          .output = products + point * scratch_stride(batch.size(), conv.filters),
          .output_stride = conv.filters,
          .upcoming = point + 1 < points.end ? weights + matrix_size : nullptr},
         {0, batch.size()}, {0, panel_count(conv.filters)});
  }
}

void winograd_transform_output(const Winograd& conv, Range batch, Range tiles,
                               const float* scratch) {
  HWY_DYNAMIC_DISPATCH(transform_output)(conv, batch, tiles, scratch);
}

}  // namespace plait::cpu
#endif
