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

/// The server's hold on one worker process. Any thread may use it.
class Link {
 public:
  struct Answer {
    std::optional<Failure> failure;
    /// The failure is the worker's end, and not what it answered.
    bool lost = false;
    Frame frame;
    std::string payload;
  };
  using Done = std::function<void(Answer)>;

  /// `on_end` gets the cause, on the link's own thread, before the open questions fail with it.
  Link(int number, const std::vector<std::string>& command,
       std::function<void(const Link&, const std::string&)> on_end);
  ~Link() { end(); }

  /// Never waits. `done` is called exactly once: on the link's thread, or within this call if the
  /// worker has ended.
  void ask(const Frame& frame, const Body& payload, Done done);
  void tell(const Frame& frame) { channel_.send(frame); }

  /// Notes that more time has passed, and ends the worker if it has owed one answer for `limit`.
  /// Counting here, and not by the clock, spares the workers of a server that was itself stopped.
  void check_progress(std::chrono::milliseconds passed, std::chrono::milliseconds limit);
  /// Kills the worker, and waits until every `Done` has returned. Not for the link's own thread.
  void end();

  std::size_t backlog() { return channel_.backlog(); }
  pid_t pid() const { return process_.pid(); }
  /// Nothing once the worker has ended.
  std::optional<std::size_t> open_questions() const;

 private:
  struct Question {
    Frame frame;
    Done done;
    /// How long it has been the next of its kind and model.
    std::chrono::milliseconds first_for{0};
    /// For a request: how long its model has given no result.
    std::chrono::milliseconds stuck_for{0};
  };

  void read();

  const int number_;
  const std::function<void(const Link&, const std::string&)> on_end_;
  Subprocess process_;
  Channel channel_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, Question> questions_;
  /// The models that have given a result since the last check.
  std::set<std::uint64_t> advanced_;
  std::string hang_;
  std::optional<Failure> end_;
  std::thread reader_;
};

}  // namespace plait::server
