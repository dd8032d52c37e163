#include "runtime/compile/program.h"

#include <algorithm>

namespace plait::core {

double Program::load(std::span<const std::int64_t> values) const {
  // A partition that cannot weave, such as a small fallback, does not break up the others' groups.
  double most = 0;
  for (const Stage& stage : stages) {
    // What follows a host's stage cannot be weighed in advance.
    if (!stage.partition) return 1;
    most = std::max(most, stage.partition->load(values));
  }
  return most > 0 ? most : 1;
}

void Program::append_profile(std::vector<StepProfile>& profile) const {
  for (const Stage& stage : stages) {
    if (stage.costs) stage.costs->append_to(profile);
    for (const Program& region : stage.regions) region.append_profile(profile);
  }
}

}  // namespace plait::core
