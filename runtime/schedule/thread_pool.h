#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

namespace plait::core {

/// The process's threads. One starts when a task finds none idle, and ends when it has been idle
/// for long. The scheduler's lock guards it, and it is never destroyed.
class ThreadPool {
 public:
  using Lock = std::unique_lock<std::mutex>;
  /// Is called, returns and is destroyed with the lock held.
  using Task = std::function<void(Lock&)>;

  /// A thread calls `on_idle` once it is free for a next task.
  ThreadPool(std::mutex& mutex, std::function<void()> on_idle)
      : mutex_(mutex), on_idle_(std::move(on_idle)) {}

  /// Throws `unavailable` if it needs a thread and the system gives none.
  void start(Task task);
  /// Throws likewise, unless a thread exists or can be started.
  void ensure_a_thread();

  int size() const { return size_; }
  bool has_idle() const { return !idle_.empty(); }

  /// How many threads stay however long they are idle. With 0, all idle ones end now.
  void keep(int threads);
  /// The affinity of new threads. If empty, they have that of the thread that starts them.
  void set_cpus(std::vector<int> cpus) { cpus_ = std::move(cpus); }
  /// In a forked child, which has none of the threads.
  void forget_threads();

 private:
  struct Idle {
    std::condition_variable wake;
    Task task;
  };

  void serve(Task first);

  std::mutex& mutex_;
  const std::function<void()> on_idle_;
  /// The one that ran last is at the end.
  std::vector<Idle*> idle_;
  std::vector<int> cpus_;
  int size_ = 0;
  int kept_ = 0;
};

}  // namespace plait::core
