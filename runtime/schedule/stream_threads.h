#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/execute/cpu_access.h"

namespace plait::core {

/// One stream's parallel loops. The thread that holds the stream has the number 0, and *helpers*
/// from the process's pool have the others, for as long as the scheduler gives them cores. They
/// spin briefly between loops, so that the next starts at once. A loop never waits for one to
/// arrive.
class StreamThreads final : public CpuAccess {
 public:
  /// The scheduler's side, while a group runs.
  class Host {
   public:
    /// Asks for helpers, and starts those that are allowed and missing.
    virtual void call_helpers() noexcept = 0;
    /// Returns once the group has a core, or if it does not want one, at once.
    virtual void want_core(bool wanted) noexcept = 0;

   protected:
    ~Host() = default;
  };

  /// `threads` counts the stream's own.
  explicit StreamThreads(int threads);
  StreamThreads(const StreamThreads&) = delete;
  StreamThreads& operator=(const StreamThreads&) = delete;

  const PlaitThreadPool* pool() const override { return &pool_; }
  void enter(bool on_host) noexcept override;
  std::int32_t yield(bool may_narrow) noexcept override;

  /// A helper's work. It returns when it has been idle for long, or is no longer allowed.
  void help(int thread);

  // The scheduler's lock guards the rest.

  void begin(Host& host, bool on_host);
  /// Whether the group must wait for a core before its next kernel.
  void set_displaced(bool displaced) { displaced_.store(displaced, std::memory_order_relaxed); }
  /// Helpers up to that number may work. Others leave after their task.
  void allow(int helpers);
  int allowed() const { return allowed_; }
  int present() const { return present_; }

  /// The number of an allowed helper that is missing, which now counts as present; or 0.
  int fill_vacancy();
  void occupy(int thread);
  void vacate(int thread);
  /// Whether that helper would find a task.
  bool has_task_for(int thread) const;
  /// In a forked child, where the helpers do not exist.
  void forget_helpers();

 private:
  using Task = void (*)(void* arg, std::int64_t index, std::int32_t thread);

  void run(std::int64_t count, Task task, void* arg) noexcept;
  void take_tasks(int thread);

  PlaitThreadPool pool_;
  Host* host_ = nullptr;
  bool on_host_ = true;
  bool has_called_ = false;
  /// How many threads the running kernel has been told of.
  int width_;
  /// By number.
  std::vector<bool> is_present_;

  alignas(64) std::atomic<bool> displaced_ = false;
  std::atomic<int> allowed_ = 0;
  std::atomic<int> present_ = 0;

  // The current loop. A helper reads it only while it holds a task, which keeps it from changing.
  /// Its width, and in the low bits how many tasks nobody has taken.
  alignas(64) std::atomic<std::uint64_t> unclaimed_ = 0;
  Task task_ = nullptr;
  void* arg_ = nullptr;
  std::int64_t count_ = 0;
  alignas(64) std::atomic<std::int64_t> unfinished_ = 0;
};

}  // namespace plait::core
