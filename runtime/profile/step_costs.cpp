#include "runtime/profile/step_costs.h"

namespace plait::core {

StepCosts::StepCosts(std::vector<StepProfile> steps, double peak) : costs_(steps.size()) {
  for (StepProfile& step : steps) step.peak = peak;
  steps_ = std::make_shared<const std::vector<StepProfile>>(std::move(steps));
}

void StepCosts::append_to(std::vector<StepProfile>& profile) const {
  for (std::size_t i = 0; i < costs_.size(); ++i) {
    StepProfile& step = profile.emplace_back((*steps_)[i]);
    step.calls = costs_[i].calls;
    step.seconds = 1e-9 * static_cast<double>(costs_[i].nanoseconds);
    step.flops = costs_[i].flops;
  }
}

void StepTracer::record(void* context, std::size_t step, std::int64_t nanoseconds, double flops) {
  const StepTracer& self = *static_cast<StepTracer*>(context);
  auto& [steps, costs] = self.costs_;
  if (step >= costs.size()) return;
  ++costs[step].calls;
  costs[step].nanoseconds += nanoseconds;
  costs[step].flops += flops;
  self.timeline_.add_step({steps, &(*steps)[step]}, std::chrono::nanoseconds(nanoseconds));
}

}  // namespace plait::core
