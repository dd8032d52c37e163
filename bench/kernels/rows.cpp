// The steps of a transformer layer between its matmuls, at MiniLM's sizes, on one core.

#include <array>
#include <cstdint>

#include "bench/kernels/workload.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/elementwise/chain.h"
#include "kernels/cpu/reduce/normalize.h"

namespace plait::bench {
namespace {

constexpr std::int64_t kWidth = 384;
constexpr std::int64_t kHeadWidth = 32;

void attention(benchmark::State& state) {
  const std::int64_t tokens = state.range(0);
  const Floats projections = random_floats(tokens * 3 * kWidth);
  const Floats mask = random_floats(tokens);
  Floats output = random_floats(tokens * kWidth);
  const auto columns_from = [&](std::int64_t first) {
    return cpu::MatrixView{projections.data() + first, tokens, kHeadWidth, 3 * kWidth};
  };
  const cpu::MatrixView head = columns_from(0);
  Floats scratch = random_floats(cpu::attention_scratch_size({head, head, head}));
  for ([[maybe_unused]] auto iteration : state) {
    for (std::int64_t first = 0; first < kWidth; first += kHeadWidth) {
      cpu::attend({columns_from(first),
                   columns_from(first + kWidth),
                   columns_from(first + 2 * kWidth),
                   {mask.data(), tokens, tokens, 0},
                   0.2F,
                   output.data() + first,
                   kWidth},
                  {0, tokens}, scratch.data());
    }
  }
  report_flops(state, 2 * tokens * tokens * kWidth);
}
BENCHMARK(attention)->Arg(16)->Arg(27)->Arg(128)->Arg(512)->Unit(benchmark::kMicrosecond);

/// Times `body(input, output, rows)`.
template <typename Body>
void time_rows(benchmark::State& state, const Body& body) {
  constexpr std::int64_t kRows = 128;
  const Floats input = random_floats(kRows * kWidth);
  Floats output(input.size());
  for ([[maybe_unused]] auto iteration : state)
    body(input.data(), output.data(), cpu::Range{0, kRows});
  state.SetItemsProcessed(state.iterations() * kRows * kWidth);
}

void layer_norm(benchmark::State& state) {
  const Floats scale = random_floats(kWidth);
  time_rows(state, [&](const float* input, float* output, cpu::Range rows) {
    cpu::layer_norm({kWidth, 1e-5F, scale.data(), scale.data()}, input, output, rows);
  });
}
BENCHMARK(layer_norm);

void softmax(benchmark::State& state) {
  time_rows(state, [](const float* input, float* output, cpu::Range rows) {
    cpu::softmax(kWidth, input, output, rows);
  });
}
BENCHMARK(softmax);

void chain_of_bias_and_gelu(benchmark::State& state) {
  const Floats bias = random_floats(kWidth);
  time_rows(state, [&](const float* input, float* output, cpu::Range rows) {
    const cpu::StridedLayout dense{1, {{{rows.size() * kWidth, 1}}}};
    const cpu::StridedLayout repeated{2, {{{rows.size(), 0}, {kWidth, 1}}}};
    const std::array<cpu::ChainStep, 2> steps{
        {{cpu::ChainOp::add, 0, 1}, {cpu::ChainOp::gelu_erf, 2}}};
    const std::array<cpu::ChainInput, 2> inputs{{{input, &dense}, {bias.data(), &repeated}}};
    cpu::evaluate_chain(steps, cpu::routines_of(steps), inputs, output, {0, rows.size() * kWidth});
  });
}
BENCHMARK(chain_of_bias_and_gelu);

}  // namespace
}  // namespace plait::bench
