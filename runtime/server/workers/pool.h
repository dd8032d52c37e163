#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/server/workers/supervisor.h"

namespace plait::server {

/// Takes each request to a worker, and again for as long as another request may be the reason why
/// it got no result. Where requests cannot be told apart, each is tried with a worker to itself.
/// Any thread may use it.
class Pool {
 public:
  struct Request {
    Body payload;
    int priority = 0;
    /// The worker's answer is the outcome's text.
    Runnable::Done done;
    /// For a text process, as in `TextModel::Call`.
    std::function<void(std::string)> emit;
    std::function<void(std::string_view, std::function<void(const Body&)>)> run;
    std::optional<std::size_t> affinity;
  };

  /// A model that is loaded in every worker for as long as this lives. The pool must outlive it.
  class Model {
   public:
    /// Throws the first worker's failure.
    Model(Pool& pool, const Supervisor::Source& source);
    ~Model() { pool_.supervisor_.unload(id_); }
    Model(const Model&) = delete;
    Model& operator=(const Model&) = delete;

    /// What a worker said when it had loaded it.
    const std::string& answer() const { return answer_; }
    // As in `Runnable`.
    Runnable::Cancel submit(Request request) const;
    int queued() const { return pool_.supervisor_.queued(id_) + pool_.waiting_for(id_); }
    void check_ready() const { pool_.supervisor_.choose(id_); }

   private:
    Pool& pool_;
    const std::uint64_t id_;
    const std::string answer_;
  };

  /// A worker that has left `most_backlog` bytes unread gets no more requests.
  Pool(Supervisor::Settings settings, std::size_t most_backlog);
  ~Pool() { supervisor_.close(); }

  Supervisor& supervisor() { return supervisor_; }

 private:
  struct Job;

  /// Null if the job must wait. Hold the lock.
  std::shared_ptr<Link> worker_for(const Job& job);
  void dispatch(const std::shared_ptr<Job>& job);
  static void pass_on(Job& job, Link::Answer part, const std::weak_ptr<Link>& link);
  /// Notes that the job's worker has ended. Throws if the job is the cause, or cannot start again.
  static void judge_loss(Job& job, const Link::Answer& answer);
  /// Notes that the job was stopped because some request was overdue. Throws if that is the job.
  void judge_recall(Job& job, const Link::Answer& answer) const;
  void finish(const std::shared_ptr<Job>& job, Link::Answer answer);
  void end(Job& job, Outcome outcome);
  /// After a job has left its worker, the reserved one may be idle, or free again.
  void wake_for_loner(const Job* ended);
  void cancel(const std::shared_ptr<Job>& job);
  void wake();
  int waiting_for(std::uint64_t model);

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

}  // namespace plait::server
