#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "plugins/gpu/allocations.h"

namespace plait::gpu {

inline constexpr std::int64_t kMostGroups = std::numeric_limits<std::int32_t>::max();

/// One launch by the driver, which stands for those of one kernel in one phase of a step.
struct Command {
  const Program* program = nullptr;
  int phase = 0;
  /// For each buffer. OpenCL's kernels cannot follow an address, so only offsets go in a table.
  std::vector<std::span<const std::byte>> allocations;
  /// For each launch, as `TableHead` has them.
  std::vector<std::int64_t> firsts;
  std::vector<std::int64_t> rows;
  std::int64_t groups = 0;

  /// Set for several launches, and for a graph that must serve other arguments too.
  bool uses_table = false;
  /// How many work-groups to start, if that is more than `groups`.
  std::int64_t grid = 0;
};

/// Launches that have not gone to the driver yet. It keeps its memory when it is cleared.
class Recording {
 public:
  explicit Recording(const Allocations& allocations) : allocations_(allocations) {}

  void begin_step() { step_start_ = count_; }
  void add(const Launch& launch, int phase);
  void clear() { count_ = step_start_ = 0; }

  std::span<Command> commands() { return {commands_.data(), count_}; }

  /// The heads of the commands that use it come first, so their places depend on nothing else.
  std::span<const std::int64_t> make_table();
  /// For the driver, once that table is at `table`. They last until the next call.
  std::span<const Launch> make_launches(const std::byte* table);

 private:
  Command& command_for(const Launch& launch, int phase);

  const Allocations& allocations_;
  std::vector<Command> commands_;
  std::size_t count_ = 0;
  /// From here on they are in the order of their phases.
  std::size_t step_start_ = 0;
  std::vector<std::int64_t> table_;
  std::vector<const void*> addresses_;
  std::vector<Launch> launches_;
};

}  // namespace plait::gpu
