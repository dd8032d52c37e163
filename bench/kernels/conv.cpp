// ResNet-50's 3×3 convolutions on one core, by each method. Rates count the direct method's work.

#include <cstdint>

#include "bench/kernels/workload.h"
#include "kernels/cpu/conv/im2col.h"
#include "kernels/cpu/conv/winograd.h"

namespace plait::bench {
namespace {

struct Layer {
  explicit Layer(const benchmark::State& state)
      : channels(state.range(1)),
        pixels(state.range(0) * state.range(0)),
        input(random_floats(pixels * channels)),
        output(input.size()) {
    const cpu::WindowAxis axis{
        .input = state.range(0), .output = state.range(0), .taps = 3, .pad_before = 1};
    windows = {axis, axis, channels};
  }

  std::int64_t channels;
  std::int64_t pixels;
  cpu::Windows windows;
  Floats input;
  Floats output;
};

void conv_by_im2col(benchmark::State& state) {
  Layer layer(state);
  const std::int64_t size_k = layer.windows.patch_size();
  const std::int64_t parts = cpu::ceil_div(layer.pixels, 96);
  ColdWeights weights(cpu::packed_size(size_k, layer.channels));
  Floats patches = random_floats(96 * size_k);
  for ([[maybe_unused]] auto iteration : state) {
    const float* right = weights.next();
    for (std::int64_t part = 0; part < parts; ++part) {
      const cpu::Range pixels = cpu::Range{0, layer.pixels}.part(part, parts);
      cpu::im2col(layer.windows, layer.input.data(), pixels, {0, layer.windows.channels},
                  patches.data());
      cpu::gemm({patches.data(), size_k, right, size_k, layer.channels,
                 layer.output.data() + pixels.begin * layer.channels, layer.channels},
                {0, pixels.size()}, {0, cpu::panel_count(layer.channels)});
    }
  }
  report_flops(state, layer.pixels * size_k * layer.channels);
}

void conv_by_winograd(benchmark::State& state, std::int64_t side, std::int64_t batch_size) {
  Layer layer(state);
  const std::int64_t points = cpu::winograd_points(side);
  const cpu::Range tiles{0, cpu::winograd_tiles(side, layer.windows)};
  const std::int64_t batches = cpu::ceil_div(tiles.size(), batch_size);
  ColdWeights weights(points * cpu::packed_size(layer.channels, layer.channels));
  const Floats direct = random_floats(cpu::packed_size(layer.windows.patch_size(), layer.channels));
  Floats scratch =
      random_floats(cpu::winograd_scratch_size(side, layer.channels, layer.channels, batch_size));
  for ([[maybe_unused]] auto iteration : state) {
    const cpu::Winograd conv{side,
                             layer.windows,
                             layer.channels,
                             weights.next(),
                             layer.input.data(),
                             layer.output.data(),
                             {},
                             direct.data()};
    for (std::int64_t i = 0; i < batches; ++i) {
      const cpu::Range batch = tiles.part(i, batches);
      cpu::winograd_transform_input(conv, batch, batch, scratch.data());
      cpu::winograd_multiply(conv, batch, {0, points}, scratch.data());
      cpu::winograd_transform_output(conv, batch, batch, scratch.data());
    }
  }
  report_flops(state, layer.pixels * layer.windows.patch_size() * layer.channels);
}

void layers(benchmark::Benchmark* cases) {
  cases->ArgNames({"size", "channels"})->Unit(benchmark::kMicrosecond);
  cases->Args({56, 64})->Args({28, 128})->Args({14, 256})->Args({7, 512});
}

BENCHMARK(conv_by_im2col)->Apply(layers);
BENCHMARK_CAPTURE(conv_by_winograd, 2x2, 2, 54)->Apply(layers);
BENCHMARK_CAPTURE(conv_by_winograd, 4x4, 4, 54)->Apply(layers);

}  // namespace
}  // namespace plait::bench
