#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/counter.h"
#include "plait/plugin.h"

namespace plait::core {

/// The threads that help one stream. They start with the first parallel loop, spin briefly between
/// loops so that the next starts at once, and then sleep. A loop never waits for a helper to
/// arrive.
class ThreadPool {
 public:
  /// `threads` counts the caller of `run`.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  const PlaitThreadPool* pool() const { return &pool_; }

  /// In a forked child, where the helpers do not exist. The next loop starts new ones.
  void forget_threads();

 private:
  using Task = void (*)(void* arg, std::int64_t index, std::int32_t thread);

  void run(std::int64_t count, Task task, void* arg) noexcept;
  void start_helpers();
  void help(int thread);
  void take_tasks(int thread);
  bool has_news() const { return unclaimed_ > 0 || stopping_; }

  PlaitThreadPool pool_;
  std::vector<std::thread> helpers_;
  bool started_ = false;

  // The current loop. A helper reads it only while it holds a task, which keeps it from changing.
  alignas(64) std::atomic<std::int64_t> unclaimed_ = 0;
  std::atomic<bool> stopping_ = false;
  Task task_ = nullptr;
  void* arg_ = nullptr;
  std::int64_t count_ = 0;
  alignas(64) std::atomic<std::int64_t> unfinished_ = 0;
  alignas(64) base::Counter bell_;
};

}  // namespace plait::core
