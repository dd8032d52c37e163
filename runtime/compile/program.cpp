#include "runtime/compile/program.h"

#include <algorithm>
#include <array>

namespace plait::core {

Program::Weight Program::weigh(std::span<const std::int64_t> values,
                               std::span<const std::optional<NamedTensor>> buffers) const {
  Weight weight;
  // A partition that cannot weave, such as a small fallback, does not break up the others' groups.
  double most = 0;
  std::vector<std::int64_t> registers;
  std::array<std::int64_t, ir::kMaxRank> extents{};
  for (const Stage& stage : stages) {
    // What follows a host's stage cannot be weighed in advance.
    if (!stage.partition) return weight;
    sdk::Footprint footprint;
    most = std::max(most, stage.partition->weigh(values, footprint));
    const bool on_host = stage.partition->device().memory() == PLAIT_MEMORY_HOST;
    (on_host ? weight.host_bytes : weight.device_bytes) += footprint.bytes;
    weight.rows = std::max(weight.rows, footprint.rows);
    weight.group_bytes = std::max(weight.group_bytes, footprint.group_bytes);
    weight.ignores_batch_size = weight.ignores_batch_size && footprint.ignores_batch_size;
    registers.resize(stage.dims.size());
    stage.dims.evaluate(values, registers);
    for (const Produced& output : stage.outputs) {
      if (output.model_output < 0 || (!buffers.empty() && buffers[output.model_output])) continue;
      std::ranges::transform(output.shape, extents.begin(),
                             [&](int dim) { return registers[dim]; });
      weight.output_bytes += ir::byte_count(static_cast<ir::DType>(output.type),
                                            std::span(extents).first(output.shape.size()));
    }
  }
  if (most > 0) weight.load = most;
  return weight;
}

void Program::append_profile(std::vector<StepProfile>& profile) const {
  for (const Stage& stage : stages) {
    if (stage.costs) stage.costs->append_to(profile);
    for (const Program& region : stage.regions) region.append_profile(profile);
  }
}

}  // namespace plait::core
