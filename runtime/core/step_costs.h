#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "plait/model.h"
#include "plugins/sdk/abi.h"

namespace plait::core {

/// What each step of a partition has cost, added up over all streams.
class StepCosts {
 public:
  explicit StepCosts(std::vector<StepProfile> steps);
  StepCosts(const StepCosts&) = delete;
  StepCosts& operator=(const StepCosts&) = delete;

  /// What a stream passes to the partition's `submit`.
  const PlaitTracer* tracer() const { return &tracer_; }

  void append_to(std::vector<StepProfile>& profile) const;

 private:
  struct Cost {
    std::atomic<std::int64_t> calls;
    std::atomic<std::int64_t> nanoseconds;
    std::atomic<double> flops;
  };

  static void record(void* context, std::size_t step, std::int64_t nanoseconds, double flops);

  std::vector<StepProfile> steps_;
  std::vector<Cost> costs_;
  PlaitTracer tracer_;
};

}  // namespace plait::core
