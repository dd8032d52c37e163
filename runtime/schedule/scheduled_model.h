#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/execute/signature.h"
#include "runtime/process/budget.h"
#include "runtime/process/process.h"
#include "runtime/schedule/core_shares.h"
#include "runtime/schedule/idle_streams.h"
#include "runtime/schedule/job_queue.h"

namespace plait::core {

struct Schedule {
  /// The streams are dealt out to them in turn.
  std::vector<std::shared_ptr<const Device>> devices;
  /// How many groups run at once, with their callbacks.
  int streams = 1;
  /// If the user has not chosen that number, a callback that blocks stops counting. On the host
  /// there are then as many streams again, for groups that displace less urgent ones.
  bool is_elastic = false;
  /// The most threads that one group has, and that all have together.
  int threads_per_stream = 1;
  int threads = 1;
  /// The process has at least this many cores to share while the model lives.
  int least_cores = 1;
  std::size_t queue_limit = 1;
  /// How long a request may wait for its group to fill.
  std::chrono::nanoseconds group_wait{};
  bool profile = false;

  bool is_on_host() const { return devices[0]->memory() == PLAIT_MEMORY_HOST; }
  bool has_spare_streams() const { return is_elastic && is_on_host(); }
};

/// Memory that a model's client keeps only while nothing else needs the room.
class Reclaimable {
 public:
  /// Frees what it has of that budget. It runs on any thread, under the scheduler's lock.
  virtual void reclaim(const Budget& budget) noexcept = 0;

 protected:
  ~Reclaimable() = default;
};

/// A compiled model as the scheduler sees it: its streams, and the jobs that wait for them.
class ScheduledModel : public std::enable_shared_from_this<ScheduledModel> {
 public:
  /// `programs` are the model's for each device, if it has been compiled already.
  ScheduledModel(const Compiler& compiler, onnx::Import model, const onnx::Reimport& reimport,
                 Schedule schedule, std::vector<Program> programs = {});
  ~ScheduledModel();
  ScheduledModel(const ScheduledModel&) = delete;
  ScheduledModel& operator=(const ScheduledModel&) = delete;

  const Signature& signature() const { return signature_; }
  const Schedule& schedule() const { return schedule_; }
  /// By device.
  const std::deque<Variants>& variants() const { return variants_; }
  /// Null for a device that has no memory of its own.
  Budget* budget_of(std::size_t device) const { return budgets_[device]; }

  /// As `Model::trace`.
  std::string trace() const;

  /// A job for these inputs, which has its error already if they are wrong or can never fit. With
  /// `overlap`, the buffers may lie within inputs.
  std::shared_ptr<Job> prepare(const Tensors& inputs, const Tensors& buffers,
                               Job::Callback callback, bool overlap = false);

  /// What the first job of a queue waits for.
  struct Shortage {
    const Budget* budget = nullptr;
    std::size_t bytes = 0;
  };

  /// The scheduler's, under its lock.
  struct State {
    JobQueue queue;
    IdleStreams idle;
    Share share;
    /// For the group that the queue could start next.
    Claim offer{};
    Shortage shortage{};
    std::condition_variable room{};
    std::vector<Reclaimable*> reclaimable{};
    /// How many threads wait for a stream in `run_out_of_turn`.
    std::size_t out_of_turn = 0;
    bool is_closed = false;
    /// Set if it was closed with work left, and nobody waits for that.
    std::shared_ptr<ScheduledModel> self{};
  } state;

 private:
  friend class Scheduler;

  /// Fills in the frame, or else `Work::departing`.
  void bind(const Tensors& inputs, Work& work) const;
  void weigh(Work& work, const Program& program) const;

  // Before all that holds the plugins' objects, so that it ends after them.
  std::optional<ExitDelay> exit_delay_;
  const Schedule schedule_;
  const Signature signature_;
  const Plugins plugins_;
  const bool groups_;
  std::vector<Budget*> budgets_;
  std::deque<Stream> streams_;
  // After the streams, whose threads its runners borrow.
  std::deque<Variants> variants_;
};

}  // namespace plait::core
