#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/core/job.h"
#include "runtime/core/profile.h"
#include "runtime/core/program.h"
#include "runtime/core/status.h"
#include "runtime/core/team.h"

namespace plait::core {

/// What one group at a time needs to run a program: a plugin's stream for each partition, and
/// threads to lend them. It has no thread of its own; whoever holds it runs it.
class Stream {
 public:
  /// `profile` may be null.
  Stream(const Program& program, const Profile* profile, int threads);

  /// Leaves the outputs or an error in each job's work. The group stays whole across partitions.
  void run(std::span<const std::shared_ptr<Job>> group) noexcept;

  void forget_threads() { team_.forget_threads(); }

 private:
  /// One request's arguments to one partition.
  struct Member {
    Work* work = nullptr;
    /// The inputs, then the outputs.
    std::vector<PlaitBuffer> buffers;
    std::deque<DeviceBuffer> on_device;
    PlaitStatus status;
    PlaitMember shown{};
  };

  void run_stage(std::size_t stage, std::span<const std::shared_ptr<Job>> group);
  void prepare(std::size_t stage, Member& member);
  void collect(std::size_t stage, Member& member);
  void copy(std::size_t stage, PlaitBuffer to, PlaitBuffer from, std::size_t bytes);
  void deliver(Work& work) const;

  const Program& program_;
  const Profile* profile_;
  Team team_;
  std::vector<std::unique_ptr<PlaitStream, void (*)(PlaitStream*)>> streams_;

  // Kept from one group to the next, to spare allocations.
  std::deque<Member> members_;
  std::vector<const PlaitMember*> shown_;
  std::vector<std::int64_t> registers_;
};

}  // namespace plait::core
