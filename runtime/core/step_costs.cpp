#include "runtime/core/step_costs.h"

namespace plait::core {

StepCosts::StepCosts(std::vector<StepProfile> steps)
    : steps_(std::move(steps)), costs_(steps_.size()), tracer_{sizeof(PlaitTracer), this, record} {}

void StepCosts::record(void* context, std::size_t step, std::int64_t nanoseconds, double flops) {
  std::vector<Cost>& costs = static_cast<StepCosts*>(context)->costs_;
  if (step >= costs.size()) return;
  ++costs[step].calls;
  costs[step].nanoseconds += nanoseconds;
  costs[step].flops += flops;
}

void StepCosts::append_to(std::vector<StepProfile>& profile) const {
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    StepProfile& step = profile.emplace_back(steps_[i]);
    step.calls = costs_[i].calls;
    step.seconds = 1e-9 * static_cast<double>(costs_[i].nanoseconds);
    step.flops = costs_[i].flops;
  }
}

}  // namespace plait::core
