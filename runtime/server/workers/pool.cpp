#include "runtime/server/workers/pool.h"

#include <algorithm>
#include <map>

#include "runtime/server/workers/supervisor.h"

namespace plait::server {
namespace {

/// Takes each request to a worker, and again for as long as another request may be the reason why
/// it got no result. Where requests cannot be told apart, each is tried with a worker to itself.
class Pool final : public Executor {
 public:
  Pool(const Options& options, std::vector<std::string> command)
      : most_backlog_(options.request_memory()),
        timeout_(options.worker_timeout),
        supervisor_(options.workers, std::move(command), options.worker_timeout,
                    [this] { wake(); }) {}
  ~Pool() override { close(); }

  void start() { supervisor_.start(); }
  void close() override { supervisor_.close(); }
  std::optional<WorkerCounts> workers() const override { return supervisor_.counts(); }
  std::vector<std::vector<core::MemoryUse>> memory() const override { return supervisor_.memory(); }
  void limit_memory(std::size_t bytes) override { supervisor_.limit_memory(bytes); }

  std::shared_ptr<Runnable> load(const ModelSpec& spec) override {
    const std::uint64_t id = supervisor_.next_id();
    return std::make_shared<RemoteModel>(*this, id, supervisor_.load(id, spec));
  }

 private:
  struct Job {
    /// In order of arrival.
    std::uint64_t number = 0;
    /// Each attempt has an id of its own. The pool's lock guards that.
    Frame frame;
    Body inputs;
    Runnable::Done done;
    // What the attempts so far have shown.
    bool has_lost_worker = false;
    bool runs_alone = false;
    std::chrono::nanoseconds overdue_running{0};
    // The pool's lock guards these.
    bool cancelled = false;
    std::weak_ptr<Link> link;
  };

  class RemoteModel final : public Runnable {
   public:
    RemoteModel(Pool& pool, std::uint64_t id, Ports ports)
        : pool_(pool), id_(id), ports_(std::move(ports)) {}
    ~RemoteModel() override { pool_.supervisor_.unload(id_); }

    const Ports& ports() const override { return ports_; }
    int queued() const override { return pool_.supervisor_.queued(id_) + pool_.waiting_for(id_); }

    void check_ready() const override { pool_.supervisor_.choose(id_); }

    Cancel submit(const Tensors& inputs, int priority, Done done) override {
      const auto job = std::make_shared<Job>(Job{pool_.supervisor_.next_id(),
                                                 {Frame::infer, priority, 0, id_},
                                                 encode(inputs),
                                                 std::move(done)});
      pool_.dispatch(job);
      return [&pool = pool_, weak = std::weak_ptr(job)] {
        if (const auto alive = weak.lock()) pool.cancel(alive);
      };
    }

   private:
    Pool& pool_;
    const std::uint64_t id_;
    const Ports ports_;
  };

  /// Null if the job must wait. Hold the lock.
  std::shared_ptr<Link> worker_for(const Job& job) {
    if (!job.runs_alone) return supervisor_.choose(job.frame.model, reserved_.lock().get());
    // One at a time, so that the other workers go on serving.
    if (loner_ != nullptr && loner_ != &job) return nullptr;
    loner_ = &job;
    const std::shared_ptr<Link> link = supervisor_.choose(job.frame.model);
    reserved_ = link;
    return link && link->open_requests() == 0 ? link : nullptr;
  }

  void dispatch(const std::shared_ptr<Job>& job) {
    std::shared_ptr<Link> link;
    Frame frame;
    try {
      // Held across the choice, so that no change comes between that and the wait for one.
      const std::lock_guard lock(mutex_);
      if (job->cancelled) fail(Status::cancelled, "the request was cancelled");
      job->link = link = worker_for(*job);
      // The inputs of requests that have timed out stay until the worker takes them.
      if (link && link->backlog() > most_backlog_)
        fail(Status::queue_full, "the queue is full: a worker has stalled");
      if (!link) waiting_.emplace(job->number, job);
      job->frame.id = supervisor_.next_id();
      frame = job->frame;
    } catch (...) {
      return end(*job, {current_failure()});
    }
    if (!link) return;
    link->ask(frame, job->inputs, [this, job](const Link::Answer& answer) { finish(job, answer); });
    // A cancel may have overtaken the request.
    const std::lock_guard lock(mutex_);
    if (job->cancelled) link->tell({.kind = Frame::cancel, .id = frame.id});
  }

  /// Notes that the job's worker has ended. Throws if the job is the cause.
  static void judge_loss(Job& job, const Link::Answer& answer) {
    if (answer.suspects == 0) return;
    const bool is_repeated = std::exchange(job.has_lost_worker, true);
    if (answer.suspects == 1 && answer.recall == Link::Recall::overdue)
      throw Failure(*answer.failure);
    if (answer.suspects == 1 && is_repeated)
      fail(Status::unavailable, "on the second attempt too, ", answer.failure->what());
    // Workers also die for reasons of their own, so after one death the job still gets a woven run.
    job.runs_alone |= is_repeated || answer.recall != Link::Recall::none;
  }

  /// Notes that the job was stopped because some request was overdue. Throws if that is the job.
  void judge_recall(Job& job, const Link::Answer& answer) const {
    const std::chrono::nanoseconds running(answer.frame.running_ns);
    // The link's count includes the way to the worker, so the run itself may be shorter.
    if (answer.recall == Link::Recall::overdue) job.overdue_running += running;
    if (running < timeout_ && job.overdue_running < timeout_ / 2) return;
    if (answer.frame.group_size == 1)
      fail(Status::unavailable, "stopped: the worker ", describe_delay(Frame::infer, timeout_));
    job.runs_alone = true;
    job.overdue_running = {};
  }

  void finish(const std::shared_ptr<Job>& job, const Link::Answer& answer) {
    const Frame& frame = answer.frame;
    const bool was_recalled = answer.recall != Link::Recall::none && answer.failure &&
                              answer.failure->status() == Status::cancelled;
    Outcome outcome{.failure = answer.failure,
                    .timing = {std::chrono::nanoseconds(frame.queued_ns),
                               std::chrono::nanoseconds(frame.running_ns), frame.group_size}};
    try {
      if (answer.lost) judge_loss(*job, answer);
      if (was_recalled) judge_recall(*job, answer);
      if (!answer.failure) outcome.outputs = decode_tensors(answer.payload);
    } catch (...) {
      outcome.failure = current_failure();
      return end(*job, std::move(outcome));
    }
    if (!answer.lost && !was_recalled) return end(*job, std::move(outcome));
    dispatch(job);
    wake_for_loner(nullptr);
  }

  void end(Job& job, Outcome outcome) {
    job.done(std::move(outcome));
    wake_for_loner(&job);
  }

  /// After a job has left its worker, the reserved one may be idle, or free again.
  void wake_for_loner(const Job* ended) {
    std::unique_lock lock(mutex_);
    if (loner_ == nullptr) return;
    if (loner_ == ended) {
      loner_ = nullptr;
      reserved_.reset();
    }
    lock.unlock();
    wake();
  }

  void cancel(const std::shared_ptr<Job>& job) {
    std::unique_lock lock(mutex_);
    job->cancelled = true;
    const bool was_waiting = waiting_.erase(job->number) > 0;
    const std::shared_ptr<Link> link = job->link.lock();
    const std::uint64_t id = job->frame.id;
    lock.unlock();
    if (was_waiting) dispatch(job);
    if (link) link->tell({.kind = Frame::cancel, .id = id});
  }

  void wake() {
    std::unique_lock lock(mutex_);
    const auto jobs = std::exchange(waiting_, {});
    lock.unlock();
    for (const auto& [number, job] : jobs) dispatch(job);
  }

  int waiting_for(std::uint64_t model) {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(std::ranges::count(
        waiting_, model, [](const auto& entry) { return entry.second->frame.model; }));
  }

  const std::size_t most_backlog_;
  const std::chrono::milliseconds timeout_;
  std::mutex mutex_;
  /// For a worker that can take them, by their numbers.
  std::map<std::uint64_t, std::shared_ptr<Job>> waiting_;
  /// The job whose turn it is to run alone, and the worker that takes no other meanwhile.
  const Job* loner_ = nullptr;
  std::weak_ptr<Link> reserved_;
  Supervisor supervisor_;
};

}  // namespace

std::unique_ptr<Executor> make_worker_pool(const Options& options,
                                           std::vector<std::string> command) {
  command.emplace_back("--as-worker");
  auto pool = std::make_unique<Pool>(options, std::move(command));
  pool->start();
  return pool;
}

}  // namespace plait::server
