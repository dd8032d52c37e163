#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "base/float_mode.h"

namespace plait::core {

/// What forks and exits need of the scheduler.
class Pausable {
 public:
  /// Around a fork, in this order. `pause` returns with every stream idle.
  virtual void pause() = 0;
  virtual void lock_for_fork() = 0;
  virtual void resume() = 0;
  virtual void resume_in_child() = 0;

  /// Once an exit has begun. Jobs that have yet to start are cancelled when they do.
  virtual void cancel_for_exit() = 0;
  virtual bool runs_nothing() = 0;
  virtual bool queues_nothing() = 0;

 protected:
  ~Pausable() = default;
};

/// From now on a fork pauses the scheduler and repairs it in the child, and an exit stops it. Call
/// it once, in a `LoadScope`.
void watch_scheduler(Pausable& scheduler);

/// How many forks lie between this process and the one that loaded Plait.
std::uint32_t fork_depth();

/// Until when no group may start, if `hold_for_fork` has said so.
std::optional<std::chrono::steady_clock::time_point> fork_hold();

/// Marks a thread that loads a plugin or a model, and so may hold any lock of any library. A fork
/// or an exit waits for it. It waits for a fork that came first, and throws after an exit.
class LoadScope {
 public:
  LoadScope();
  ~LoadScope();
  LoadScope(const LoadScope&) = delete;
  LoadScope& operator=(const LoadScope&) = delete;

 private:
  base::DefaultFloatMode mode_;
};

/// Marks a thread that holds a stream, which forks and exits wait for already.
class StreamScope {
 public:
  StreamScope();
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

  static bool active();

 private:
  base::DefaultFloatMode mode_;
};

/// Marks the calling thread as one that the runtime depends on, and so must not wait for the queue:
/// a thread of the pool, or any thread inside a callback.
class CallbackScope {
 public:
  CallbackScope() { ++depth(); }
  ~CallbackScope() { --depth(); }
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;

  static bool active() { return depth() > 0; }

 private:
  static int& depth();
};

/// Marks one of the runtime's threads while it may call the user's code. An exit waits for it, but
/// briefly, as that code may be waiting for the thread that exits.
class BusyScope {
 public:
  BusyScope();
  ~BusyScope();
  BusyScope(const BusyScope&) = delete;
  BusyScope& operator=(const BusyScope&) = delete;
};

// An exit cancels all requests before it destroys any static object, since kernels use those of
// their libraries. From then on, only the thread that exits can have a request run.

bool exit_has_begun();
bool is_exiting_thread();

/// If this thread should call `exit`, the cancelling comes before all other exit handlers.
void expect_exit_on_this_thread();

/// For other threads that call `exit`: it comes before the handlers that there are now.
void renew_exit_handler();

/// Once an exit has begun, holds up any other thread of the user's until the process should have
/// ended: an error that it does not catch would turn the exit into a crash. It does return, because
/// a destructor may be waiting for it.
void yield_to_exit();

/// Whether this thread may wait for the runtime's threads to end. It may not if it could be one of
/// them, or if an exit has found one stuck.
bool may_join_threads();

/// Lets the requests of a model that was dropped without waiting go on for a few seconds after an
/// exit has been asked for, while it lives.
class ExitDelay {
 public:
  ExitDelay();
  ~ExitDelay();
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;

 private:
  std::uint32_t fork_depth_;
};

}  // namespace plait::core
