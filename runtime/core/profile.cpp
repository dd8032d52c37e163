#include "runtime/core/profile.h"

namespace plait::core {

Profile::Profile(const Program& program) : program_(program) {
  for (const Program::Stage& compiled : program.stages) {
    Stage& stage = stages_.emplace_back();
    stage.costs = std::vector<Cost>(compiled.partition.steps().size());
    stage.tracer = {sizeof(PlaitTracer), &stage, record};
  }
}

void Profile::record(void* context, std::size_t step, std::int64_t nanoseconds, double flops) {
  std::vector<Cost>& costs = static_cast<Stage*>(context)->costs;
  if (step >= costs.size()) return;
  ++costs[step].calls;
  costs[step].nanoseconds += nanoseconds;
  costs[step].flops += flops;
}

std::vector<StepProfile> Profile::read() const {
  std::vector<StepProfile> steps;
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    for (std::size_t i = 0; i < stages_[stage].costs.size(); ++i) {
      const Cost& cost = stages_[stage].costs[i];
      StepProfile& step = steps.emplace_back(program_.stages[stage].partition.steps()[i]);
      step.calls = cost.calls;
      step.seconds = 1e-9 * static_cast<double>(cost.nanoseconds);
      step.flops = cost.flops;
    }
  }
  return steps;
}

}  // namespace plait::core
