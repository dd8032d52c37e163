#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "plait/model.h"
#include "plait/plugin.h"
#include "runtime/profile/timeline.h"

namespace plait::core {

/// What each step of a partition has cost, added up over all streams.
class StepCosts {
 public:
  /// `peak` is as in `StepProfile`.
  StepCosts(std::vector<StepProfile> steps, double peak);

  void append_to(std::vector<StepProfile>& profile) const;

 private:
  friend class StepTracer;

  struct Cost {
    std::atomic<std::int64_t> calls;
    std::atomic<std::int64_t> nanoseconds;
    std::atomic<double> flops;
  };

  /// Shared with the timelines, which may outlive the partition.
  std::shared_ptr<const std::vector<StepProfile>> steps_;
  std::vector<Cost> costs_;
};

/// Takes the reports of one partition on one stream.
class StepTracer {
 public:
  StepTracer(StepCosts& costs, Timeline& timeline)
      : costs_(costs), timeline_(timeline), tracer_{sizeof(PlaitTracer), this, record} {}
  StepTracer(const StepTracer&) = delete;
  StepTracer& operator=(const StepTracer&) = delete;

  const PlaitTracer* get() const { return &tracer_; }

 private:
  static void record(void* context, std::size_t step, std::int64_t nanoseconds, double flops);

  StepCosts& costs_;
  Timeline& timeline_;
  PlaitTracer tracer_;
};

}  // namespace plait::core
