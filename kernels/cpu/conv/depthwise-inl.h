// Defines what depthwise.h declares. dispatch_windows.cpp reads this file once for each target.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/simd/low_precision-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// The kernels are written over an `Access`, which reads pixels and writes sums. Offsets count
// elements.

template <bool kGathers>
struct FloatAccess {
  explicit FloatAccess(const Depthwise& conv)
      : input(conv.input),
        sources(conv.sources),
        residual(conv.epilogue.residual),
        output(conv.output) {
    const Bounds* given = conv.epilogue.bounds();
    const Bounds bounds = given != nullptr ? *given : Bounds();
    lowest = splat(bounds.lowest);
    highest = splat(bounds.highest);
  }

  template <class Lanes>
  HWY_INLINE Vector read(std::int64_t pixel, std::int64_t filter, Lanes lanes) const {
    return kGathers ? hn::GatherIndex(kFloats, input + pixel, hn::LoadU(kInts, sources + filter))
                    : lanes.load(input + (pixel + filter));
  }

  template <class Lanes>
  HWY_INLINE void write(Vector sum, std::int64_t offset, Lanes lanes) const {
    if (residual != nullptr) sum = hn::Add(sum, lanes.load(residual + offset));
    lanes.store(clamp(sum, lowest, highest), output + offset);
  }

  Vector lowest;
  Vector highest;
  const float* input;
  const std::int32_t* sources;
  const float* residual;
  float* output;
};

struct ByteAccess {
  template <class Lanes>
  HWY_INLINE Vector read(std::int64_t pixel, std::int64_t filter, Lanes lanes) const {
    return load_steps(input + (pixel + filter), lanes, input_zero);
  }

  template <class Lanes>
  HWY_INLINE void write(Vector sum, std::int64_t offset, Lanes lanes) const {
    store_bytes(rounding.apply(sum), lanes, output + offset);
  }

  Rounding rounding;
  const std::uint8_t* input;
  std::uint8_t input_zero;
  std::uint8_t* output;
};

/// Some pixels of one line of the output.
struct Run {
  const Windows& windows;
  std::int64_t filters;
  const float* weights;
  const float* bias;
  Range down;      ///< The taps that are inside the image.
  std::int64_t x;  ///< The first pixel's column.
  std::int64_t pixels;
  std::int64_t corner;  ///< Where the first tap of the first pixel would be.
  std::int64_t output;
};

/// A tile's pixels share their inputs and weights in registers. Most maps are a multiple of this
/// wide, or nearly so.
constexpr int kTilePixels = 7;

/// With `kEdge`, some columns may be outside the image, and some pixels outside the run.
template <int kTaps, int kStride, bool kEdge, class Access>
void sum_tile(const Access& given, const Run& run) {
  constexpr int kColumns = (kTilePixels - 1) * kStride + kTaps;
  const Access access = given;
  const auto [windows, filters, weights, bias, down, x, pixels, corner, output] = run;
  const std::int64_t step_y = windows.height.dilation * windows.width.input * filters;
  const std::int64_t left = windows.width.position(x, 0);
  const Range inside{-left, windows.width.input - left};
  for_each_vector(filters, [&](std::int64_t filter, auto lanes) HWY_ATTR {
    Vector sums[kTilePixels];
    HWY_UNROLL(8)
    for (Vector& sum : sums) sum = bias != nullptr ? lanes.load(bias + filter) : zero();
    HWY_UNROLL(1)
    for (std::int64_t i = down.begin; i < down.end; ++i) {
      Vector taps[kTaps];
      HWY_UNROLL(8)
      for (int j = 0; j < kTaps; ++j)
        taps[j] = lanes.load(weights + (i * kTaps + j) * filters + filter);
      std::int64_t pixel = corner + i * step_y;
      HWY_UNROLL(32)
      for (int column = 0; column < kColumns; ++column, pixel += filters) {
        // Hidden from the compiler, which would keep an address for each column on the stack.
        asm("" : "+r"(pixel));
        if (kEdge && !inside.contains(column)) continue;
        const Vector value = access.read(pixel, filter, lanes);
        HWY_UNROLL(8)
        for (int p = 0; p < kTilePixels; ++p) {
          const int j = column - p * kStride;
          if (j >= 0 && j < kTaps) sums[p] = hn::MulAdd(value, taps[j], sums[p]);
        }
      }
    }
    HWY_UNROLL(8)
    for (int p = 0; p < kTilePixels; ++p) {
      if (!kEdge || p < pixels) access.write(sums[p], output + p * filters + filter, lanes);
    }
  });
}

template <int kTaps, int kStride, class Access>
void sum_tiles(const Access& access, const Run& whole) {
  const WindowAxis& width = whole.windows.width;
  for (Run run = whole; run.pixels > 0; run.pixels -= kTilePixels, run.x += kTilePixels) {
    const bool is_inside = run.pixels >= kTilePixels && width.position(run.x, 0) >= 0 &&
                           width.position(run.x + kTilePixels - 1, kTaps - 1) < width.input;
    (is_inside ? sum_tile<kTaps, kStride, false, Access>
               : sum_tile<kTaps, kStride, true, Access>)(access, run);
    run.corner += std::int64_t{kTilePixels} * kStride * run.filters;
    run.output += kTilePixels * run.filters;
  }
}

/// For any window, a pixel at a time.
template <class Access>
void sum_pixels(const Access& given, const Run& run) {
  const Access access = given;
  const Windows windows = run.windows;
  const std::int64_t filters = run.filters;
  const std::int64_t step_x = windows.width.dilation * windows.channels;
  const std::int64_t step_y = windows.height.dilation * windows.width.input * windows.channels;
  for (std::int64_t p = 0; p < run.pixels; ++p) {
    const Range across = windows.width.taps_inside(run.x + p);
    const std::int64_t corner = run.corner + p * windows.width.stride * windows.channels;
    const auto compute = [&]<int kVectors>(std::int64_t first, auto lanes) HWY_ATTR {
      Vector sums[kVectors];
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = run.bias != nullptr ? lanes.load(run.bias + first + v * kLanes) : zero();
      }
      for (std::int64_t i = run.down.begin; i < run.down.end; ++i) {
        HWY_UNROLL(1)
        for (std::int64_t j = across.begin; j < across.end; ++j) {
          const float* tap = run.weights + (i * windows.width.taps + j) * filters;
          for (int v = 0; v < kVectors; ++v) {
            const std::int64_t filter = first + v * kLanes;
            sums[v] = hn::MulAdd(access.read(corner + i * step_y + j * step_x, filter, lanes),
                                 lanes.load(tap + filter), sums[v]);
          }
        }
      }
      for (int v = 0; v < kVectors; ++v)
        access.write(sums[v], run.output + p * filters + first + v * kLanes, lanes);
    };
    constexpr int kMostVectors = 4;
    std::int64_t done = 0;
    for (; done + kMostVectors * kLanes <= filters; done += kMostVectors * kLanes) {
      compute.template operator()<kMostVectors>(done, AllLanes{});
    }
    for_each_vector(filters - done, [&](std::int64_t i, auto lanes) HWY_ATTR {
      compute.template operator()<1>(done + i, lanes);
    });
  }
}

template <class Access>
auto fastest_sum(const WindowAxis& width) {
  if (width.dilation == 1 && width.output > 2) {
    if (width.taps == 3 && width.stride == 1) return sum_tiles<3, 1, Access>;
    if (width.taps == 3 && width.stride == 2) return sum_tiles<3, 2, Access>;
    if (width.taps == 5 && width.stride == 1) return sum_tiles<5, 1, Access>;
    if (width.taps == 5 && width.stride == 2) return sum_tiles<5, 2, Access>;
    if (width.taps == 7 && width.stride == 1) return sum_tiles<7, 1, Access>;
  }
  return sum_pixels<Access>;
}

/// Calls `body(run)` for runs that cover `pixels`, short enough to stay in the nearest cache.
template <class Body>
void for_each_run(const Windows& windows, std::int64_t filters, const float* weights,
                  const float* bias, Range pixels, const Body& body) {
  constexpr std::int64_t kFloatsAtOnce = 2048;
  const std::int64_t most = round_up(ceil_div(kFloatsAtOnce, filters), kTilePixels);
  const std::int64_t image_size = windows.height.input * windows.width.input * windows.channels;
  for_each_line(windows.width.output, pixels, [&](std::int64_t line, Range columns) HWY_ATTR {
    const std::int64_t y = line % windows.height.output;
    const std::int64_t image = line / windows.height.output * image_size;
    for (std::int64_t x = columns.begin; x < columns.end; x += most) {
      body(Run{windows, filters, weights, bias, windows.height.taps_inside(y), x,
               std::min(most, columns.end - x), image + windows.offset(y, x, 0, 0),
               (line * windows.width.output + x) * filters});
    }
  });
}

void depthwise_floats(const Depthwise& conv, Range pixels) {
  const auto convolve = [&](const auto& access, auto sum) HWY_ATTR {
    for_each_run(conv.windows, conv.filters, conv.weights, conv.epilogue.bias, pixels,
                 [&](const Run& run) HWY_ATTR {
                   sum(access, run);
                   const std::int64_t count = run.pixels * run.filters;
                   if (conv.epilogue.bounds() == nullptr)
                     finish_sums(conv.epilogue, conv.output + run.output, 1, count, count);
                 });
  };
  if (conv.sources != nullptr)
    return convolve(FloatAccess<true>(conv), sum_pixels<FloatAccess<true>>);
  convolve(FloatAccess<false>(conv), fastest_sum<FloatAccess<false>>(conv.windows.width));
}

void depthwise_bytes(const QuantizedDepthwise& conv, Range pixels) {
  const ByteAccess access{Rounding::to(conv.output_qparams, conv.bounds), conv.input,
                          conv.input_zero, conv.output};
  const auto sum = fastest_sum<ByteAccess>(conv.windows.width);
  for_each_run(conv.windows, conv.windows.channels, conv.weights, conv.bias, pixels,
               [&](const Run& run) HWY_ATTR { sum(access, run); });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(depthwise_floats);
HWY_EXPORT(depthwise_bytes);

void convolve_depthwise(const Depthwise& conv, Range pixels) {
  HWY_DYNAMIC_DISPATCH(depthwise_floats)(conv, pixels);
}

void convolve_depthwise(const QuantizedDepthwise& conv, Range pixels) {
  HWY_DYNAMIC_DISPATCH(depthwise_bytes)(conv, pixels);
}

}  // namespace plait::cpu
#endif
