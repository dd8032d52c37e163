// Kernels that slide a window over channels-last images.

#include "kernels/cpu/conv/im2col.h"
#include "kernels/cpu/conv/pool.h"
#include "kernels/cpu/conv/winograd.h"
#include "tests/kernels/cpu/fixture.h"

namespace plait::cpu {
namespace {

PLAIT_TEST_ON_EACH_TARGET(WindowTest);

constexpr Index kBatch = 2;

WindowAxis axis_of(Index output, Index taps, Index stride, Index dilation, Index before,
                   Index after) {
  const Index input = (output - 1) * stride + (taps - 1) * dilation + 1 - before - after;
  if (input < 1) return axis_of(output + 1, taps, stride, dilation, before, after);
  return {input, output, taps, stride, dilation, before, after};
}

Index input_size(const Windows& windows) {
  return kBatch * windows.height.input * windows.width.input * windows.channels;
}

Index pixel_count(const Windows& windows) {
  return kBatch * windows.height.output * windows.width.output;
}

/// [pixel, tap, channel], with NaN for the padding.
Doubles patches_of(const Windows& windows, const Floats& input) {
  const auto& [height, width, channels] = windows;
  Doubles patches;
  for (Index pixel = 0; pixel < pixel_count(windows); ++pixel) {
    const Index image = pixel / width.output / height.output;
    for (Index tap = 0; tap < height.taps * width.taps; ++tap) {
      const Index y = pixel / width.output % height.output * height.stride +
                      tap / width.taps * height.dilation - height.pad_before;
      const Index x = pixel % width.output * width.stride + tap % width.taps * width.dilation -
                      width.pad_before;
      const bool inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
      const Index first = ((image * height.input + y) * width.input + x) * channels;
      for (Index i = 0; i < channels; ++i) patches.push_back(inside ? input[first + i] : kNan);
    }
  }
  return patches;
}

double zero_padded(double value) { return std::isnan(value) ? 0 : value; }

TEST_P(WindowTest, Im2colAndPoolsCoverTheRightPixels) {
  const auto any_axis = [&] {
    return axis_of(pick(1, 5), pick(1, 3), pick(1, 3), pick(1, 2), pick(0, 2), pick(0, 2));
  };
  for (int trial = 0; trial < 60; ++trial) {
    const Windows windows{any_axis(), any_axis(), pick(1, 20)};
    const Floats input = random(input_size(windows));
    const Range pixels{0, pixel_count(windows)};
    Doubles patches = patches_of(windows, input);

    const Index channels = windows.channels;
    const Index taps = windows.height.taps * windows.width.taps;
    Doubles maxima;
    Doubles averages;
    Doubles padded_averages;
    for (Index i = 0; i < pixels.end * channels; ++i) {
      double largest = -kInf;
      double sum = 0;
      double count = 0;
      for (Index tap = 0; tap < taps; ++tap) {
        const double value = patches[(i / channels * taps + tap) * channels + i % channels];
        if (std::isnan(value)) continue;
        largest = std::max(largest, value);
        sum += value;
        ++count;
      }
      maxima.push_back(largest);
      averages.push_back(sum / count);
      padded_averages.push_back(sum / static_cast<double>(taps));
    }
    const auto pooled = [&](Pooling pooling) {
      Floats output(maxima.size());
      for (Index i = 0; i < 3; ++i)
        pool(pooling, windows, input.data(), output.data(), pixels.part(i, 3));
      return output;
    };
    ASSERT_TRUE(near(pooled(Pooling::max), maxima, 0));
    ASSERT_TRUE(near(pooled(Pooling::average), averages, 2e-7));
    ASSERT_TRUE(near(pooled(Pooling::average_with_padding), padded_averages, 2e-7));

    Floats rows(patches.size(), kNan);
    im2col(windows, input.data(), pixels, {0, windows.channels}, rows.data());
    std::ranges::transform(patches, patches.begin(), zero_padded);
    ASSERT_TRUE(near(rows, patches, 0));
  }
}

Floats convolved(Winograd conv, Index batches) {
  Floats output(pixel_count(conv.windows) * conv.filters, kNan);
  conv.output = output.data();
  const Range tiles{0, kBatch * winograd_tiles(conv.side, conv.windows)};
  const Range points{0, winograd_points(conv.side)};
  for (Index i = 0; i < batches; ++i) {
    const Range batch = tiles.part(i, batches);
    Floats storage(
        winograd_scratch_size(conv.side, conv.windows.channels, conv.filters, batch.size()), kNan);
    float* scratch = storage.data();
    for (const Index half : {1, 0})
      winograd_transform_input(conv, batch, batch.part(half, 2), scratch);
    for (const Index half : {1, 0}) winograd_multiply(conv, batch, points.part(half, 2), scratch);
    for (const Index half : {1, 0})
      winograd_transform_output(conv, batch, batch.part(half, 2), scratch);
  }
  return output;
}

TEST_P(WindowTest, WinogradEqualsTheDirectConvolutionInAnySplit) {
  const auto any_axis = [&] { return axis_of(pick(1, 9), 3, 1, 1, pick(0, 2), pick(0, 2)); };
  for (int trial = 0; trial < 24; ++trial) {
    const Index side = trial % 2 == 0 ? 4 : 2;
    const Index channels = pick(1, 36);
    const Index filters = pick(1, 70);
    const Windows windows{any_axis(), any_axis(), channels};
    Floats input = random(input_size(windows));
    // The windows over so small a pixel are computed directly.
    for (Index i = 0; i < channels; ++i) input[i] *= 1e-6F;
    const Floats weights = random(filters * channels * 9);
    const Floats bias = random(filters);
    const Floats residual = random(pixel_count(windows) * filters);
    const auto activation = static_cast<Activation>(pick(0, 2));

    const Doubles patches = patches_of(windows, input);
    Doubles expected;
    for (Index i = 0; i < std::ssize(residual); ++i) {
      double sum = double{bias[i % filters]} + residual[i];
      for (Index k = 0; k < channels * 9; ++k) {
        sum += zero_padded(patches[i / filters * channels * 9 + k]) *
               weights[(i % filters * channels + k % channels) * 9 + k / channels];
      }
      expected.push_back(activated(activation, sum));
    }

    Floats packed(winograd_points(side) * packed_size(channels, filters));
    pack_winograd_weights(side, weights.data(), filters, channels, packed.data());
    Floats by_tap(weights.size());
    for (Index i = 0; i < std::ssize(weights); ++i)
      by_tap[(i % 9 * channels + i / 9 % channels) * filters + i / 9 / channels] = weights[i];
    Floats direct(packed_size(channels * 9, filters));
    pack({by_tap.data(), channels * 9, filters, filters}, {0, panel_count(filters)}, direct.data());
    const Winograd conv{side,
                        windows,
                        filters,
                        packed.data(),
                        input.data(),
                        nullptr,
                        {bias.data(), residual.data(), activation},
                        direct.data()};
    const Floats whole = convolved(conv, 1);
    // The outputs' deviation is the root of `channels`.
    ASSERT_TRUE(near(whole, expected, 2e-5 * std::sqrt(channels))) << "side " << side;
    ASSERT_TRUE(same_bits(convolved(conv, 3), whole));
  }
}

}  // namespace
}  // namespace plait::cpu
