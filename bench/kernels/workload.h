#pragma once

#include <benchmark/benchmark.h>
#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>

namespace plait::bench {

using Floats = hwy::AlignedVector<float>;

/// `count` floats in [−1, 1).
inline Floats random_floats(std::int64_t count) {
  std::minstd_rand generator(static_cast<unsigned>(count));
  std::uniform_real_distribution<float> distribution(-1.0F, 1.0F);
  Floats values(static_cast<std::size_t>(count));
  for (float& value : values) value = distribution(generator);
  return values;
}

/// Many copies of a layer's weights, to be used in turn, so that they come from memory as a model's
/// do. They are random, so they serve for any packed layout.
class ColdWeights {
 public:
  explicit ColdWeights(std::int64_t size)
      : size_(size), copies_(random_floats(std::max(size, kModelSize))) {}

  float* next() {
    offset_ = offset_ + 2 * size_ <= std::ssize(copies_) ? offset_ + size_ : 0;
    return copies_.data() + offset_;
  }

 private:
  static constexpr std::int64_t kModelSize = std::int64_t{12} << 20;

  std::int64_t size_;
  std::int64_t offset_ = 0;
  Floats copies_;
};

/// Reports the rate of arithmetic, given the multiply-adds of one iteration.
inline void report_flops(benchmark::State& state, std::int64_t multiply_adds) {
  state.counters["FLOP"] = {2.0 * static_cast<double>(multiply_adds),
                            benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace plait::bench
