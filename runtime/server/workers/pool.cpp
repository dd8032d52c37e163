#include "runtime/server/workers/pool.h"

#include <algorithm>

namespace plait::server {

struct Pool::Job {
  /// In order of arrival.
  std::uint64_t number = 0;
  /// Each attempt has an id of its own. The pool's lock guards that.
  Frame frame;
  Request request;
  // What the attempts so far have shown.
  bool has_lost_worker = false;
  bool runs_alone = false;
  bool has_emitted = false;
  std::chrono::nanoseconds overdue_running{0};
  // The pool's lock guards these.
  bool cancelled = false;
  std::weak_ptr<Link> link;
};

Pool::Pool(Supervisor::Settings settings, std::size_t most_backlog)
    : most_backlog_(most_backlog),
      timeout_(settings.timeout),
      supervisor_(std::move(settings), [this] { wake(); }) {}

Pool::Model::Model(Pool& pool, const Supervisor::Source& source)
    : pool_(pool), id_(pool.supervisor_.next_id()), answer_(pool.supervisor_.load(id_, source)) {}

Runnable::Cancel Pool::Model::submit(Request request) const {
  const auto job = std::make_shared<Job>(Job{
      pool_.supervisor_.next_id(), {Frame::infer, request.priority, 0, id_}, std::move(request)});
  pool_.dispatch(job);
  return [&pool = pool_, weak = std::weak_ptr(job)] {
    if (const auto alive = weak.lock()) pool.cancel(alive);
  };
}

std::shared_ptr<Link> Pool::worker_for(const Job& job) {
  if (!job.runs_alone)
    return supervisor_.choose(job.frame.model, reserved_.lock().get(), job.request.affinity);
  // One at a time, so that the other workers go on serving.
  if (loner_ != nullptr && loner_ != &job) return nullptr;
  loner_ = &job;
  const std::shared_ptr<Link> link = supervisor_.choose(job.frame.model);
  reserved_ = link;
  return link && link->open_requests() == 0 ? link : nullptr;
}

void Pool::dispatch(const std::shared_ptr<Job>& job) {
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
  link->ask(frame, job->request.payload,
            [this, job, asked = std::weak_ptr(link)](Link::Answer answer) {
              if (answer.frame.kind >= Frame::part) return pass_on(*job, std::move(answer), asked);
              finish(job, std::move(answer));
            });
  // A cancel may have overtaken the request.
  const std::lock_guard lock(mutex_);
  if (job->cancelled) link->tell({.kind = Frame::cancel, .id = frame.id});
}

void Pool::pass_on(Job& job, Link::Answer part, const std::weak_ptr<Link>& link) {
  if (part.frame.kind == Frame::part) {
    job.has_emitted = true;
    return job.request.emit(std::move(part.payload));
  }
  job.request.run(part.payload, [link, frame = part.frame](const Body& outputs) {
    if (const auto alive = link.lock()) alive->tell(frame, outputs);
  });
}

void Pool::judge_loss(Job& job, const Link::Answer& answer) {
  if (job.has_emitted) throw Failure(*answer.failure);
  if (answer.suspects == 0) return;
  const bool is_repeated = std::exchange(job.has_lost_worker, true);
  if (answer.suspects == 1 && answer.recall == Link::Recall::overdue)
    throw Failure(*answer.failure);
  if (answer.suspects == 1 && is_repeated)
    fail(Status::unavailable, "on the second attempt too, ", answer.failure->what());
  // Workers also die for reasons of their own, so after one death the job still gets a woven run.
  job.runs_alone |= is_repeated || answer.recall != Link::Recall::none;
}

void Pool::judge_recall(Job& job, const Link::Answer& answer) const {
  const std::chrono::nanoseconds running(answer.frame.running_ns);
  // The link's count includes the way to the worker, so the run itself may be shorter.
  if (answer.recall == Link::Recall::overdue) job.overdue_running += running;
  if (running < timeout_ && job.overdue_running < timeout_ / 2) return;
  if (answer.frame.group_size == 1)
    fail(Status::unavailable, "stopped: the worker ", describe_delay(Frame::infer, timeout_));
  job.runs_alone = true;
  job.overdue_running = {};
}

void Pool::finish(const std::shared_ptr<Job>& job, Link::Answer answer) {
  const Frame& frame = answer.frame;
  const bool was_recalled = answer.recall != Link::Recall::none && answer.failure &&
                            answer.failure->status() == Status::cancelled;
  Outcome outcome{.failure = answer.failure,
                  .timing = {std::chrono::nanoseconds(frame.queued_ns),
                             std::chrono::nanoseconds(frame.running_ns), frame.group_size}};
  try {
    if (answer.lost) judge_loss(*job, answer);
    if (was_recalled) judge_recall(*job, answer);
    if (!answer.failure) outcome.text = std::move(answer.payload);
  } catch (...) {
    outcome.failure = current_failure();
    return end(*job, std::move(outcome));
  }
  if (!answer.lost && !was_recalled) return end(*job, std::move(outcome));
  dispatch(job);
  wake_for_loner(nullptr);
}

void Pool::end(Job& job, Outcome outcome) {
  job.request.done(std::move(outcome));
  wake_for_loner(&job);
}

void Pool::wake_for_loner(const Job* ended) {
  std::unique_lock lock(mutex_);
  if (loner_ == nullptr) return;
  if (loner_ == ended) {
    loner_ = nullptr;
    reserved_.reset();
  }
  lock.unlock();
  wake();
}

void Pool::cancel(const std::shared_ptr<Job>& job) {
  std::unique_lock lock(mutex_);
  job->cancelled = true;
  const bool was_waiting = waiting_.erase(job->number) > 0;
  const std::shared_ptr<Link> link = job->link.lock();
  const std::uint64_t id = job->frame.id;
  lock.unlock();
  if (was_waiting) dispatch(job);
  if (link) link->tell({.kind = Frame::cancel, .id = id});
}

void Pool::wake() {
  std::unique_lock lock(mutex_);
  const auto jobs = std::exchange(waiting_, {});
  lock.unlock();
  for (const auto& [number, job] : jobs) dispatch(job);
}

int Pool::waiting_for(std::uint64_t model) {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(std::ranges::count(
      waiting_, model, [](const auto& entry) { return entry.second->frame.model; }));
}

}  // namespace plait::server
