#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "runtime/server/workers/channel.h"
#include "runtime/server/workers/subprocess.h"

namespace plait::server {

/// The server's hold on one child process: a worker, or a text process. Any thread may use
/// it.
class Link {
 public:
  /// When a request is overdue, all of its model's are recalled: asked to stop. Only their answers
  /// show which ones were running, and whether together.
  enum class Recall : std::uint8_t { none, with_others, overdue };

  struct Answer {
    std::optional<Failure> failure;
    /// The failure is the worker's end, and not what it answered.
    bool lost = false;
    /// If this request may have caused that end: how many may have. Otherwise 0.
    std::size_t suspects = 0;
    Recall recall = Recall::none;
    Frame frame;
    std::string payload;
  };
  using Done = std::function<void(Answer)>;

  /// `name` is for messages. `on_end` gets the cause, on the link's own thread, before the open
  /// calls fail with it.
  Link(std::string name, const std::vector<std::string>& command,
       std::function<void(const Link&, const std::string&)> on_end);
  ~Link() { end(); }

  /// Never waits. `done` is called for each `part` and `run`, and then exactly once: on the link's
  /// thread, or within this call if the worker has ended.
  void ask(const Frame& frame, const Body& payload, Done done, SharedFile file = nullptr);
  void tell(const Frame& frame, const Body& payload = {}) { channel_.send(frame, payload); }

  /// Notes that more time has passed. Recalls a request that has had `limit`, and ends the worker
  /// if that does not stop, or if it has owed a ping or a load for too long. Counting here, and not
  /// by the clock, spares the workers of a server that was itself stopped.
  void check_progress(std::chrono::milliseconds passed, std::chrono::milliseconds limit,
                      bool times_requests);
  /// Kills the worker, and waits until every `Done` has returned. Not for the link's own thread.
  void end();

  std::size_t backlog() { return channel_.backlog(); }
  pid_t pid() const { return process_.pid(); }
  /// Nothing once the worker has ended.
  std::optional<std::size_t> open_requests() const;

 private:
  struct OpenCall {
    Frame frame;
    Done done;
    /// How long it has been the next of its kind and model.
    std::chrono::milliseconds first_for{0};
    // The rest is for requests.
    /// How long its model has ended no run.
    std::chrono::milliseconds stuck_for{0};
    /// A stream has come free while it was next in line.
    bool has_begun = false;
    Recall recall = Recall::none;
    /// How long the worker has answered pings, but not the recall.
    std::chrono::milliseconds ignored_for{0};
  };

  /// Why the worker was ended: it left a call of this kind open.
  struct Hang {
    Frame::Kind kind;
    std::chrono::milliseconds allowed;
  };

  // Hold the lock for these.
  void count_time(std::chrono::milliseconds passed);
  void recall(std::uint64_t model, std::chrono::milliseconds limit);
  bool is_suspect(const OpenCall& call) const;

  void read();
  void fail_open_calls();

  const std::string name_;
  const std::function<void(const Link&, const std::string&)> on_end_;
  Subprocess process_;
  Channel channel_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, OpenCall> open_calls_;
  std::size_t open_requests_ = 0;
  // Since the last check: the models that have ended a run, and whether any answer has come.
  std::set<std::uint64_t> advanced_;
  bool has_answered_ = false;
  std::optional<Hang> hang_;
  std::optional<Failure> end_;
  std::thread reader_;
};

/// "took over 60 s to finish a request (see --worker-timeout)"
std::string describe_delay(Frame::Kind kind, std::chrono::milliseconds allowed);

}  // namespace plait::server
