#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/execute/signature.h"
#include "runtime/process/process.h"
#include "runtime/schedule/idle_streams.h"
#include "runtime/schedule/job.h"
#include "runtime/schedule/stream.h"

namespace plait::core {

struct Schedule {
  /// The streams are dealt out to them in turn.
  std::vector<std::shared_ptr<const Device>> devices;
  int streams = 1;
  int threads_per_stream = 1;
  std::size_t queue_limit = 1;
  /// Whether a stream may take several requests at once.
  bool groups = false;
  /// How long a request may wait for its group to fill.
  std::chrono::nanoseconds group_wait{};
  bool profile = false;
};

/// A program's queue and streams, and the workers that bring them together. Workers start when
/// first needed, and give their stream back before they call any callback.
class Scheduler final : public Pausable, public std::enable_shared_from_this<Scheduler> {
 public:
  /// `programs` are the model's for each device, if it has been compiled already.
  Scheduler(const Compiler& compiler, onnx::Import model, const Schedule& schedule,
            std::vector<Program> programs = {});

  const Signature& signature() const { return signature_; }
  /// By device.
  const std::deque<Variants>& variants() const { return variants_; }
  int stream_count() const { return static_cast<int>(streams_.size()); }

  int queued();

  /// As `Model::trace`.
  std::string trace() const;

  /// A job for these inputs, which has its error already if they are wrong.
  std::shared_ptr<Job> prepare(const Tensors& inputs, const Tensors& buffers,
                               Job::Callback callback);
  /// Queues the job, past the limit if `may_wait`, and returns true; or leaves an error in it. It
  /// neither blocks nor calls back, so the caller may hold a lock. `follow_up` must come next.
  bool enqueue(const std::shared_ptr<Job>& job, bool may_wait) noexcept;
  /// Waits until a queued job is within the limit, or finishes one that was not queued.
  void follow_up(Job& job, bool queued);
  void submit(const std::shared_ptr<Job>& job, bool may_wait) {
    follow_up(*job, enqueue(job, may_wait));
  }
  /// Runs the job on this thread if a stream is idle and nothing is queued; else submits it.
  void run_or_submit(const std::shared_ptr<Job>& job);

  /// Runs the jobs as one group on this thread, on the next stream that is free.
  void run_together(std::span<const std::shared_ptr<Job>> group);

  /// These do nothing unless the job is in the queue. The first runs it on this thread, on the next
  /// stream that is free; the second fails it as cancelled.
  void run_out_of_turn(const Job& job);
  void withdraw(const Job& job);

  /// The workers finish the queue and end, but for the jobs whose results nobody could see. Waits
  /// for that, unless this thread may be one of them.
  void close();
  bool is_closed();

  void pause() override;
  void lock_for_fork() override { mutex_.lock(); }
  void resume() override;
  void resume_in_child() override;
  void cancel_for_exit() override;
  bool runs_nothing() override;
  bool queues_nothing() override { return queued() == 0; }

 private:
  using Lock = std::unique_lock<std::mutex>;
  // Of fixed size, so that a worker never needs memory that it might not get.
  using Group = std::array<std::shared_ptr<Job>, kLargestGroup>;

  void start_worker();
  void work();
  bool has_free_stream() const { return !paused_ && idle_.size() > out_of_turn_; }
  std::shared_ptr<Job> take_from_queue(const Job& job);
  /// When the queue's first group should start at the latest, if it is to wait for more requests.
  base::Deadline gathering_until() const;
  std::span<std::shared_ptr<Job>> take_group(Group& group);
  /// Takes an idle stream, unlocks, runs and finishes the jobs.
  void run(std::span<const std::shared_ptr<Job>> group, Lock& lock);

  // First, so that it ends last.
  std::optional<ExitDelay> exit_delay_;
  const Signature signature_;
  const Plugins plugins_;
  const std::size_t queue_limit_;
  const bool groups_;
  const std::chrono::nanoseconds group_wait_;
  std::deque<Stream> streams_;
  // After the streams, whose threads its runners borrow.
  std::deque<Variants> variants_;

  std::mutex mutex_;
  std::condition_variable work_or_end_;
  std::condition_variable room_;
  std::condition_variable stream_returned_;
  /// By priority, and then in order of arrival.
  std::deque<std::shared_ptr<Job>> queue_;
  /// The queue as a fork found it. Dropping it there would run the user's destructors too early.
  std::vector<std::shared_ptr<Job>> inherited_;
  IdleStreams idle_;
  /// By stream. A stream that has never run has null for its `data`.
  std::vector<std::span<const std::shared_ptr<Job>>> running_;
  std::vector<std::thread> workers_;
  std::uint64_t last_ticket_ = 0;
  std::size_t waiting_workers_ = 0;
  /// How many threads wait in `run_out_of_turn`.
  std::size_t out_of_turn_ = 0;
  bool paused_ = false;
  bool closed_ = false;

  // Last, so that a fork never sees the rest half built or half destroyed.
  std::optional<ProcessWatch> watch_;
};

}  // namespace plait::core
