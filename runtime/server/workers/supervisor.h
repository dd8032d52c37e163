#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/server/models/executor.h"
#include "runtime/server/timer_queue.h"
#include "runtime/server/workers/link.h"
#include "runtime/server/workers/payloads.h"

namespace plait::server {

/// Keeps a number of workers alive, with the same models loaded in each. Any thread may use it.
class Supervisor {
 public:
  struct Settings {
    /// What the log's events start with, and what messages call one process.
    std::string role;
    std::string noun;
    int count = 0;
    /// It gets each one's number as a last word.
    std::vector<std::string> command;
    std::chrono::milliseconds timeout{};
    /// Whether that holds for requests too, and not only for pings and loads.
    bool times_requests = true;
  };

  /// What a worker needs to load a model. With a snapshot, a replacement gets the same weights as
  /// the others, whatever has become of the files.
  struct Source {
    Body spec;
    SharedFile snapshot;
  };

  /// `on_change` is called, with no lock held, whenever `choose` may give another answer.
  Supervisor(Settings settings, std::function<void()> on_change);

  /// Returns once all workers answer, or throws the first failure.
  void start();
  /// Kills the workers, and waits until their calls have failed.
  void close();

  /// Numbers models and calls, in rising order.
  std::uint64_t next_id() { return ++last_id_; }

  /// Returns a worker's answer once every live one has the model, or throws the first failure.
  std::string load(std::uint64_t model, const Source& source);
  void unload(std::uint64_t model);

  /// The least busy worker that has the model, or null if one is on its way. Throws if none is.
  /// `reserved` counts as on its way. Equal affinities get one worker, unless it is far busier.
  std::shared_ptr<Link> choose(std::uint64_t model, const Link* reserved = nullptr,
                               std::optional<std::size_t> affinity = {}) const;
  /// As of the last pings.
  int queued(std::uint64_t model) const;
  std::vector<std::vector<core::MemoryUse>> memory() const;
  WorkerCounts counts() const;
  /// The workers learn of it with their next pings.
  void limit_memory(std::size_t bytes) { memory_limit_ = bytes; }

 private:
  enum class State : std::uint8_t { loading, loaded, failed, retrying };

  struct Worker {
    /// Null until it is replaced.
    std::shared_ptr<Link> link;
    bool has_answered = false;
    /// It has been through the models that there were at its start.
    bool is_ready = false;
    bool owes_ping = false;
    std::map<std::uint64_t, State> models;
    WorkerReport report;
    /// How many in a row have ended before they were ready.
    int strikes = 0;
  };

  struct Loaded {
    Source source;
    std::string answer;
    std::optional<Failure> failure;
  };

  std::shared_ptr<Link> choose_locked(std::uint64_t model, const Link* reserved = nullptr,
                                      std::optional<std::size_t> affinity = {}) const;
  void launch(int number);
  void replace(int number, const Link* ended, const std::string& cause);
  void send_load(int number, const std::shared_ptr<Link>& link, std::uint64_t model,
                 const Source& source);
  void send_ping(int number, const std::shared_ptr<Link>& link);
  void send_load_again(int number, const Link* link, std::uint64_t model);
  void watch();
  /// Changes a worker under the lock, unless that process has ended, and tells those who wait.
  void update(int number, const Link* link, const std::function<void(Worker&)>& change);

  const Settings settings_;
  const std::function<void()> on_change_;
  std::atomic<std::uint64_t> last_id_ = 0;
  std::atomic<std::size_t> memory_limit_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Worker> workers_;
  std::map<std::uint64_t, Loaded> models_;
  std::string last_end_;
  std::int64_t replaced_ = 0;
  bool closed_ = false;

  /// Its thread starts the workers, and so lasts as long as they do.
  TimerQueue supervisor_;
};

}  // namespace plait::server
