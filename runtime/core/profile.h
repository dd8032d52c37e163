#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <vector>

#include "plugins/sdk/abi.h"
#include "runtime/core/program.h"

namespace plait::core {

/// What each step of a program has cost, added up over all streams.
class Profile {
 public:
  explicit Profile(const Program& program);

  /// What a stream passes to that partition's `submit`.
  const PlaitTracer* tracer(std::size_t stage) const { return &stages_[stage].tracer; }

  std::vector<StepProfile> read() const;

 private:
  struct Cost {
    std::atomic<std::int64_t> calls;
    std::atomic<std::int64_t> nanoseconds;
    std::atomic<double> flops;
  };
  struct Stage {
    std::vector<Cost> costs;
    PlaitTracer tracer;
  };

  static void record(void* context, std::size_t step, std::int64_t nanoseconds, double flops);

  const Program& program_;
  std::deque<Stage> stages_;
};

}  // namespace plait::core
