#include "runtime/compile/program.h"

#include <algorithm>
#include <array>

namespace plait::core {
namespace {

/// A runner cuts a group into parts for a stage that it overfills. A loop needs many members to
/// hide the reading of its weights, so its group may overfill the other stages this often. So many
/// requests also form a group if nothing is known of their sizes.
constexpr double kMostParts = 16;

/// The most that a request fills of a group in any partition.
struct Loads {
  void add(const Program& program, std::size_t first, std::span<const std::int64_t> values,
           bool in_loop) {
    bool knows_sizes = true;
    for (const Program::Stage& stage : std::span(program.stages).subspan(first)) {
      if (stage.partition && knows_sizes) {
        sdk::Footprint footprint;
        double& most = in_loop ? loops : others;
        most = std::max(most, stage.partition->weigh(values, footprint));
      }
      if (stage.partition && !knows_sizes) skip(stage.partition->traits().weaves);
      for (const Program& region : stage.regions) {
        if (knows_sizes && !stage.has_open_sizes() && region.weaves()) {
          add_region(region, values, in_loop || stage.op == ir::Op::loop);
        } else {
          skip(region.weaves());
        }
      }
      knows_sizes = knows_sizes && !stage.sets_sizes();
    }
  }

  void skip(bool weaves) {
    has_skipped = true;
    is_partial = is_partial || weaves;
  }

  void add_region(const Program& region, std::span<const std::int64_t> outer, bool in_loop) {
    std::vector<std::int64_t> values(outer.begin(), outer.end());
    values.resize(region.symbols.names.size());
    // Such sizes are for another branch, or for a loop that never runs.
    if (region.checks.hold(values)) add(region, 0, values, in_loop);
  }

  double total() const {
    return std::max(
        {loops, loops > 0 ? others / kMostParts : others, is_partial ? 1 / kMostParts : 0});
  }

  double others = 0;
  double loops = 0;
  /// Whether any partition has not been weighed, and whether one that weaves has not.
  bool has_skipped = false;
  bool is_partial = false;
};

}  // namespace

bool Program::Stage::sets_sizes() const {
  return !partition && (op == ir::Op::bind || std::ranges::any_of(outputs, [](const auto& output) {
                          return !output.bindings.empty();
                        }));
}

bool Program::Stage::has_open_sizes() const {
  return std::ranges::any_of(carried, [](const auto& sizes) { return !sizes.empty(); });
}

bool Program::has_host_stage() const {
  return std::ranges::any_of(stages, [](const Stage& stage) { return !stage.partition; });
}

bool Program::weaves() const {
  return std::ranges::any_of(stages, [](const Stage& stage) {
    return stage.partition ? stage.partition->traits().weaves
                           : std::ranges::any_of(stage.regions, &Program::weaves);
  });
}

Program::Weight Program::weigh(std::span<const std::int64_t> values,
                               std::span<const std::optional<NamedTensor>> buffers) const {
  Weight weight;
  // A partition that cannot weave, such as a small fallback, does not break up the others' groups.
  Loads loads;
  std::vector<std::int64_t> registers;
  std::array<std::int64_t, ir::kMaxRank> extents{};
  for (const Stage& stage : stages) {
    if (!stage.partition) {
      try {
        loads.add(*this, &stage - stages.data(), values, false);
      } catch (const std::exception&) {
        // A size overflows, in a stage that the request may never reach.
        return weight;
      }
      break;
    }
    sdk::Footprint footprint;
    loads.others = std::max(loads.others, stage.partition->weigh(values, footprint));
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
  weight.is_exact = loads.loops == 0 && !loads.has_skipped;
  if (loads.total() > 0) weight.load = loads.total();
  return weight;
}

void Program::append_profile(std::vector<StepProfile>& profile) const {
  for (const Stage& stage : stages) {
    if (stage.costs) stage.costs->append_to(profile);
    for (const Program& region : stage.regions) region.append_profile(profile);
  }
}

}  // namespace plait::core
