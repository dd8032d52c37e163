// Matmuls with weights of 4 to 16 bits, on one core.

#include <cstddef>
#include <cstdint>

#include "bench/kernels/workload.h"
#include "kernels/cpu/gemm/block_gemm.h"
#include "kernels/cpu/gemm/integer_gemm.h"
#include "kernels/cpu/gemm/weight_only_gemm.h"

namespace plait::bench {
namespace {

void int8_gemm(benchmark::State& state, cpu::IntegerForm form) {
  const std::int64_t rows = state.range(0);
  const std::int64_t size_k = state.range(1);
  const std::int64_t columns = state.range(2);
  const std::int64_t bytes = cpu::packed_integer_bytes(size_k, columns);
  const Floats left = random_floats(rows * size_k);
  const Floats qparams{1.0F / 128, 128};
  Floats scratch(rows * cpu::quantized_row_bytes(form, size_k) / 4);
  auto* quantized = reinterpret_cast<std::byte*>(scratch.data());
  Floats output(rows * columns);
  ColdWeights weights(bytes / 4);
  for ([[maybe_unused]] auto iteration : state) {
    cpu::quantize_rows(form, {left.data(), size_k, qparams.data()}, quantized, {0, rows});
    cpu::integer_gemm(
        form,
        {quantized, reinterpret_cast<std::byte*>(weights.next()), size_k, columns, output.data()},
        {0, rows}, {0, cpu::panel_count(columns)});
  }
  report_flops(state, rows * size_k * columns);
  state.SetBytesProcessed(state.iterations() * bytes);
}

void weight_only_gemm(benchmark::State& state, cpu::Encoding encoding) {
  const std::int64_t rows = state.range(0);
  cpu::WeightOnlyLayout layout{encoding, state.range(1), state.range(2)};
  if (encoding != cpu::Encoding::f16) {
    layout.blocks = layout.size_k / 32;
    layout.block_words = 4;
  }
  const std::int64_t bytes = cpu::packed_weight_only_bytes(layout);
  const Floats left = random_floats(rows * layout.size_k);
  Floats output(rows * layout.columns);
  Floats scratch(cpu::weight_only_scratch_floats(layout, rows));
  ColdWeights weights(bytes / 4);
  const std::int64_t strips = cpu::panel_count(layout.columns) / cpu::strip_panels();
  for ([[maybe_unused]] auto iteration : state) {
    cpu::weight_only_gemm(
        {left.data(), reinterpret_cast<std::byte*>(weights.next()), layout, output.data()},
        {0, rows}, {0, strips}, scratch.data());
  }
  report_flops(state, rows * layout.size_k * layout.columns);
  state.SetBytesProcessed(state.iterations() * bytes);
}

void block_gemm(benchmark::State& state, int bits) {
  const std::int64_t rows = state.range(0);
  const cpu::Blocks blocks{state.range(1), 32};
  const cpu::BlockLayout layout{blocks, state.range(2), bits, false, /*symmetric=*/true};
  const std::int64_t bytes = cpu::packed_block_bytes(layout);
  const Floats left = random_floats(rows * blocks.size_k);
  Floats output(rows * layout.columns);
  Floats rounded(rows * cpu::rounded_row_floats(blocks));
  ColdWeights weights(bytes / 4);
  for ([[maybe_unused]] auto iteration : state) {
    cpu::round_rows(blocks, left.data(), rows, rounded.data());
    cpu::block_gemm({left.data(), rounded.data(), reinterpret_cast<std::byte*>(weights.next()),
                     layout, output.data()},
                    rows, {0, cpu::panel_count(layout.columns)});
  }
  report_flops(state, rows * blocks.size_k * layout.columns);
  state.SetBytesProcessed(state.iterations() * bytes);
}

void sizes(benchmark::Benchmark* cases) {
  cases->ArgNames({"rows", "depth", "columns"})->Unit(benchmark::kMicrosecond);
  for (const std::int64_t rows : {1, 2, 4, 16, 128})
    cases->Args({rows, 384, 1536})->Args({rows, 1536, 384});
}

BENCHMARK_CAPTURE(int8_gemm, pairs, cpu::IntegerForm::pairs)->Apply(sizes);
BENCHMARK_CAPTURE(int8_gemm, quads, cpu::IntegerForm::quads)->Apply(sizes);
BENCHMARK_CAPTURE(weight_only_gemm, f16, cpu::Encoding::f16)->Apply(sizes);
BENCHMARK_CAPTURE(weight_only_gemm, u4, cpu::Encoding::u4)->Apply(sizes);
BENCHMARK_CAPTURE(block_gemm, u4, 4)->Apply(sizes);
BENCHMARK_CAPTURE(block_gemm, u8, 8)->Apply(sizes);

}  // namespace
}  // namespace plait::bench
