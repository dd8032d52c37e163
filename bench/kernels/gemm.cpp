// Matmuls with constant weights on one core, beside oneDNN's.

#include "kernels/cpu/gemm/gemm.h"

#include <oneapi/dnnl/dnnl_threadpool.h>
#include <cstdint>
#include <oneapi/dnnl/dnnl.hpp>

#include "bench/kernels/workload.h"

namespace plait::bench {
namespace {

struct Operands {
  Operands(const benchmark::State& state, std::int64_t floats)
      : rows(state.range(0)),
        size_k(state.range(1)),
        columns(state.range(2)),
        weight_floats(floats),
        left(random_floats(rows * size_k)),
        bias(random_floats(columns)),
        output(random_floats(rows * columns)),
        weights(floats) {}

  std::int64_t rows;
  std::int64_t size_k;
  std::int64_t columns;
  std::int64_t weight_floats;
  Floats left;
  Floats bias;
  Floats output;
  ColdWeights weights;
};

void report(benchmark::State& state, const Operands& operands) {
  report_flops(state, operands.rows * operands.size_k * operands.columns);
  state.SetBytesProcessed(state.iterations() * operands.weight_floats * 4);
}

void gemm(benchmark::State& state, cpu::Activation activation) {
  Operands operands(state, cpu::packed_size(state.range(1), state.range(2)));
  cpu::Gemm problem{.left = operands.left.data(),
                    .left_stride = operands.size_k,
                    .size_k = operands.size_k,
                    .columns = operands.columns,
                    .output = operands.output.data(),
                    .output_stride = operands.columns,
                    .epilogue = {.bias = operands.bias.data(), .activation = activation}};
  for ([[maybe_unused]] auto iteration : state) {
    problem.right = operands.weights.next();
    cpu::gemm(problem, {0, operands.rows}, {0, cpu::panel_count(operands.columns)});
  }
  report(state, operands);
}

void onednn_matmul(benchmark::State& state) {
  using Tag = dnnl::memory::format_tag;
  constexpr auto kF32 = dnnl::memory::data_type::f32;
  const std::int64_t rows = state.range(0);
  const std::int64_t size_k = state.range(1);
  const std::int64_t columns = state.range(2);
  dnnl_threadpool_interop_set_max_concurrency(1);
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const dnnl::matmul::primitive_desc plan(
      engine, {{rows, size_k}, kF32, Tag::ab}, {{size_k, columns}, kF32, Tag::any},
      {{1, columns}, kF32, Tag::ab}, {{rows, columns}, kF32, Tag::ab});
  const dnnl::matmul matmul(plan);

  Operands operands(state, static_cast<std::int64_t>(plan.weights_desc().get_size() / 4));
  const dnnl::memory weights(plan.weights_desc(), engine, operands.weights.next());
  const std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_SRC, {plan.src_desc(), engine, operands.left.data()}},
      {DNNL_ARG_WEIGHTS, weights},
      {DNNL_ARG_BIAS, {plan.bias_desc(), engine, operands.bias.data()}},
      {DNNL_ARG_DST, {plan.dst_desc(), engine, operands.output.data()}}};
  for ([[maybe_unused]] auto iteration : state) {
    weights.set_data_handle(operands.weights.next());
    matmul.execute(stream, arguments);
    stream.wait();
  }
  report(state, operands);
}

void sizes(benchmark::Benchmark* cases) {
  cases->ArgNames({"rows", "depth", "columns"})->Unit(benchmark::kMicrosecond);
  // MiniLM's projections.
  for (const std::int64_t rows : {1, 8, 16, 128, 512}) {
    cases->Args({rows, 384, 1536})->Args({rows, 1536, 384});
  }
  // ResNet-50's 1×1 convolutions.
  cases->Args({3136, 64, 256})->Args({3136, 256, 64})->Args({784, 128, 512});
  cases->Args({784, 512, 128})->Args({196, 256, 1024})->Args({196, 1024, 256});
  cases->Args({49, 512, 2048})->Args({49, 2048, 512});
}

BENCHMARK_CAPTURE(gemm, bias, cpu::Activation::none)->Apply(sizes);
BENCHMARK_CAPTURE(gemm, gelu, cpu::Activation::gelu_erf)
    ->Args({16, 384, 1536})
    ->Args({128, 384, 1536})
    ->Unit(benchmark::kMicrosecond);
BENCHMARK(onednn_matmul)->Apply(sizes);

}  // namespace
}  // namespace plait::bench
