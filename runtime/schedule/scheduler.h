#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/schedule/admission.h"
#include "runtime/schedule/thread_pool.h"

namespace plait::core {

struct Run;

/// Brings the jobs of all models together with streams, cores, threads and memory. A process has
/// one, which is never destroyed. One lock guards it, its pool and every model's `state`.
///
/// A group runs on a *worker*, which is a thread of the pool, or on its caller. Either needs a core
/// for CPU kernels. A worker gives its stream back before it calls any callback.
class Scheduler final : public Pausable {
 public:
  /// The first call must be in a `LoadScope`.
  static Scheduler& instance();
  /// For `instance` alone.
  Scheduler();

  void add(ScheduledModel& model);
  void remove(ScheduledModel& model);

  /// Queues the jobs at one go, past the limit if `may_wait`, and returns true; or leaves an error
  /// in each. It neither blocks nor calls back, so the caller may hold a lock. `follow_up` must
  /// come next.
  bool enqueue(ScheduledModel& model, Jobs jobs, bool may_wait) noexcept;
  /// Waits until a queued job is within the limit, or finishes one that was not queued.
  void follow_up(ScheduledModel& model, Job& job, bool queued);
  void submit(ScheduledModel& model, const std::shared_ptr<Job>& job, bool may_wait);
  /// Starts the job on this thread if a stream is idle and nothing is queued; else submits it.
  void run_or_submit(ScheduledModel& model, const std::shared_ptr<Job>& job);

  /// Runs the jobs as one group on this thread, on the next stream that is free.
  void run_together(ScheduledModel& model, Jobs group);

  /// These do nothing unless the job is in the queue. The first runs it on this thread, on the next
  /// stream that is free; the second fails it as cancelled.
  void run_out_of_turn(ScheduledModel& model, const Job& job);
  void withdraw(ScheduledModel& model, const Job& job);

  /// The model takes no more jobs, and those whose results nobody could see are cancelled. Waits
  /// for the rest and their callbacks, unless this thread may be needed for them.
  void close(ScheduledModel& model);
  bool is_closed(const ScheduledModel& model);
  int queued(const ScheduledModel& model);

  /// Has a thread of the pool call `task` at once, with no core, since it may block. It must not
  /// throw. Throws `unavailable` if there is no thread.
  void post(std::function<void()> task);
  /// Raises the work of a model whose jobs all have one priority, since more urgent work waits for
  /// it.
  void hurry(ScheduledModel& model, int priority);
  /// Until it is removed. A forked child forgets those of its parent.
  void add_reclaimable(ScheduledModel& model, Reclaimable& kept);
  void remove_reclaimable(ScheduledModel& model, Reclaimable& kept);
  /// For a callback that is about to block: other groups can have its core.
  void leave_core();

  void pause() override;
  void lock_for_fork() override { mutex_.lock(); }
  void resume() override;
  void resume_in_child() override;
  void cancel_for_exit() override;
  bool runs_nothing() override;
  bool queues_nothing() override;

 private:
  friend struct Run;
  using Lock = std::unique_lock<std::mutex>;

  // All of these need the lock. Those that take it may release it for a while.

  void count_cores();
  void insert(ScheduledModel& model, const std::shared_ptr<Job>& job);
  std::shared_ptr<Job> take(ScheduledModel& model, const Job& job);
  void note_shorter_queue(ScheduledModel& model);
  Neighbours neighbours() const;
  bool is_done(const ScheduledModel& model) const;
  /// The last use of a model by a thread that may not own it.
  void leave(ScheduledModel& model, Lock& lock);

  // dispatch.cpp: who starts next, and who has the cores.
  /// Call it after anything that may let a group start, or change who should have a core.
  void dispatch() noexcept;
  bool prepare_offer(ScheduledModel& model, Clock::time_point now);
  bool has_thread_for(const ScheduledModel& model, Clock::time_point now) const;
  bool has_spare_thread() const;
  bool start_worker(ScheduledModel& model, Clock::time_point now) noexcept;
  void start_helpers(StreamThreads& threads) noexcept;
  void tell_groups(Clock::time_point now);
  void wake_timer_at(Clock::time_point time) noexcept;
  void keep_time(Lock& lock);
  void release_idle_memory(Lock& lock);

  // run.cpp: the life of a group.
  void work(Run& run, Lock& lock);
  std::span<std::shared_ptr<Job>> take_group(Run& run, Group& group);
  void run_here(ScheduledModel& model, Jobs group, bool may_requeue, Lock& lock);
  void run_group(Run& run, Jobs group, Lock& lock);
  void return_stream(Run& run, bool holds_much);
  /// The run whose callbacks this thread is calling, if any, leaves its core and its place.
  void block_callback();

  std::mutex mutex_;
  /// A stream has come back, a helper has left, or a closed model has no work left.
  std::condition_variable changed_;
  ThreadPool threads_;
  CoreShares cores_;
  std::vector<ScheduledModel*> models_;
  /// Those whose queues are not empty. This and `offers_` have room for all models.
  std::vector<ScheduledModel*> waiting_;
  std::vector<Claim*> offers_;
  /// Those of all threads that have compiled a model, and how many cores that is.
  std::vector<int> cpus_;
  int usable_cores_ = 1;
  std::uint64_t last_ticket_ = 0;
  int busy_streams_ = 0;
  int helpers_ = 0;
  /// Of the group that ended last. Its helpers spin for the next, on cores that nobody wants.
  StreamThreads* lingering_ = nullptr;
  /// When a worker last started or its group ended.
  Clock::time_point last_progress_{};
  /// Whether the system has just refused a worker its thread.
  bool lacks_threads_ = false;
  /// Whether the last dispatch found nothing waiting, and no group with helpers.
  bool was_quiet_ = false;
  bool paused_ = false;
  /// The queues as a fork found them. Dropping them there would run the user's destructors too
  /// early.
  std::vector<std::shared_ptr<Job>> inherited_;

  std::condition_variable timer_;
  bool has_timer_ = false;
  Clock::time_point timer_at_ = Clock::time_point::max();
  Clock::time_point release_at_ = Clock::time_point::max();
};

}  // namespace plait::core
