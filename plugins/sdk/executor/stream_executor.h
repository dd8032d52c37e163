#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/fault.h"
#include "plait/plugin.h"
#include "plugins/sdk/executor/plan.h"
#include "plugins/sdk/executor/workspace.h"

namespace plait::sdk {

inline void report(const PlaitHost& host, PlaitStatus* status, const base::Fault& fault) {
  host.set_status(status, static_cast<std::int32_t>(fault.code()), fault.what());
}

inline std::byte* address_of(const PlaitBuffer& buffer) {
  return static_cast<std::byte*>(buffer.handle) + buffer.offset;
}

/// Runs groups of requests through a plan in lockstep: a row-wise step once for all, any other step
/// once for each. It reuses all of its memory, so a warm request allocates nothing.
class StreamExecutor {
 public:
  StreamExecutor(const PlaitHost& host, const Plan& plan, ThreadPool threads,
                 const StreamSharing* sharing = nullptr);
  StreamExecutor(const StreamExecutor&) = delete;
  StreamExecutor& operator=(const StreamExecutor&) = delete;

  /// Gives every member its status.
  void run(std::span<const PlaitMember* const> group, const PlaitTracer* tracer) noexcept;

 private:
  struct Member {
    const PlaitMember* request = nullptr;
    bool running = false;
    /// The plan's dimensions for this request.
    std::vector<std::int64_t> registers;
    /// By size register: how many bytes the members before this one have in such a tensor.
    std::vector<std::size_t> offsets;
    std::vector<PlaitBuffer> inputs;
    std::vector<PlaitBuffer> outputs;

    bool is_wanted() const {
      return running && __atomic_load_n(request->cancelled, __ATOMIC_RELAXED) == 0;
    }
  };

  void admit(const PlaitMember& request);
  void check_addresses(const Member& member);
  void lay_out();
  void place_slots();
  void run_group();
  void fail_cancelled();
  /// How many of the first members one launch of the step serves.
  static std::size_t count_woven(const PlannedStep& step, std::span<const Member> members);
  void run_step(std::size_t index);
  /// Runs a step for `members`, which are several if it is woven.
  void launch(std::size_t index, std::span<Member> members);
  void finish(Member& member);
  void fail(Member& member, const base::Fault& fault);
  base::Fault in_step(std::size_t index, const base::Fault& cause) const;

  /// Whether every member has that port where kernels can use it.
  bool is_on_device(const Place& port);
  /// For a cache that stays where it is in this group, its port; else `place`.
  const Place& actual(const Place& place) const;
  std::byte* writable(const Place& place, const Member& member) const;
  const std::byte* readable(const Place& place, const Member& member) const;
  void copy(const std::vector<Copy>& copies);
  std::span<Member> members() { return {members_.data(), member_count_}; }

  const PlaitHost& host_;
  const Plan& plan_;
  ThreadPool lent_;
  StreamSharing sharing_;
  /// The same threads for kernels, with the cancellation of the members that they run for.
  PlaitThreadPool pool_;
  Workspace workspace_;
  Arena arena_;
  /// With `Plan::replays`: for lone requests, and for groups.
  std::array<std::vector<std::size_t>, 2> earlier_slot_bytes_;

  // The group that is running.
  const PlaitTracer* tracer_ = nullptr;
  const MemoryPlan* memory_ = nullptr;
  std::vector<Member> members_;
  std::size_t member_count_ = 0;
  std::size_t running_count_ = 0;
  bool has_device_tensors_ = false;
  std::vector<std::size_t> totals_;
  std::vector<std::size_t> slot_bytes_;
  std::vector<std::byte*> slot_starts_;
  std::vector<std::shared_ptr<std::byte>> exact_slots_;
  std::vector<bool> cache_stays_;
  double queued_flops_ = 0;

  // The arguments of the step that is running.
  std::span<const Member> launched_;
  std::vector<std::int64_t> numbers_;
  std::vector<Extents> extents_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

}  // namespace plait::sdk
