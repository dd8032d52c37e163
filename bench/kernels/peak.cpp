// The most arithmetic that one core can do.
#include "kernels/cpu/gemm/peak.h"

#include <benchmark/benchmark.h>

namespace plait::cpu {
namespace {

void peak(benchmark::State& state) {
  double sum = 0;
  for ([[maybe_unused]] auto iteration : state) sum += measure_peak();
  state.counters["FLOP/s"] = {sum, benchmark::Counter::kAvgIterations};
}
BENCHMARK(peak);

}  // namespace
}  // namespace plait::cpu
