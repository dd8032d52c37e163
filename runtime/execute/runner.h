#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/compile/program.h"
#include "runtime/execute/cpu_access.h"
#include "runtime/execute/output_memory.h"
#include "runtime/execute/work.h"
#include "runtime/process/status.h"

namespace plait::core {

/// A request in one program.
struct Member {
  Work* work = nullptr;
  Frame* frame = nullptr;
};

/// Runs one request's share of a group's work, so that a failure is that request's alone.
template <class Body>
void attempt(Work& work, const Body& body) {
  try {
    if (!work.error) body();
  } catch (...) {
    work.error = current_error();
  }
}

/// Whether the scheduler has already seen to it that the group overfills no partition.
inline bool is_sure_to_fit(std::span<const Member> group) {
  return std::ranges::all_of(group,
                             [](const Member& member) { return member.work->has_exact_load; });
}

/// Throws if the request has been cancelled.
void check_cancelled(const Work& work);

/// The part of the caller's buffer that an output takes, if there is a buffer. Throws if it has
/// another type or is too small.
std::optional<Tensor> buffer_for(const Work& work, int output, DataType type, const Shape& shape);

/// What one stream needs to run a program: a plugin's stream for each partition.
class Runner {
 public:
  Runner(const Program& program, CpuAccess& cpu, Timeline& timeline);

  const Program& program() const { return program_; }

  /// Fills in the frames, whose inputs and symbols are set and have passed `Program::checks`, or
  /// leaves an error in a member's work. The group stays whole across stages, but unless it is
  /// known to fit, a partition that it overfills takes it in parts. Returns whether none did.
  bool run(std::span<const Member> group, bool fits) noexcept;

  /// The memory for each output of a request, of a program whose partitions write them all.
  std::vector<Tensor> allocate_outputs(Work& work);

  /// Frees the arenas and spare outputs, which the next group makes again.
  void release_memory(bool host_only) noexcept;

 private:
  /// One request's arguments to one partition.
  struct Launch {
    Member member;
    /// The inputs, then the outputs.
    std::vector<PlaitBuffer> buffers;
    std::deque<DeviceBuffer> on_device;
    PlaitStatus status;
    PlaitMember abi_member{};
  };

  struct Stage {
    const Program::Stage& compiled;
    std::unique_ptr<PlaitStream, void (*)(PlaitStream*)> stream;
    std::unique_ptr<StepTracer> tracer;
    std::vector<Runner> regions;
    std::vector<OutputMemory> outputs;
    sdk::MemoryRelease release;
  };

  /// How many of the first members fill a group in a partition.
  static std::size_t count_fitting(const Partition& partition, std::span<const Member> group);
  void submit(Stage& stage, std::span<const Member> group);
  void prepare(Stage& stage, Launch& launch);
  /// The memory for one of a stage's outputs, whose sizes are in `registers_`.
  Tensor output_of(Stage& stage, std::size_t index, Work& work);
  bool has_shape(const Tensor& tensor, const Program::Produced& output) const;

  const Program& program_;
  CpuAccess& cpu_;
  std::vector<Stage> stages_;

  // Kept from one group to the next, to spare allocations.
  std::vector<std::unique_ptr<Launch>> launches_;
  std::vector<const PlaitMember*> shown_;
  std::vector<std::int64_t> registers_;
};

}  // namespace plait::core
