#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>

namespace boost::asio {
class thread_pool;
}  // namespace boost::asio

namespace plait::server {

using Clock = std::chrono::steady_clock;

/// A thread that runs tasks one at a time, each when it is due. Any thread may add one. Tasks must
/// not throw. It keeps Asio's headers from its users.
class TimerQueue {
 public:
  using Task = std::function<void()>;
  using Ticket = std::weak_ptr<void>;

  TimerQueue();
  ~TimerQueue();

  /// After `finish`, the caller runs the task.
  void post(Task task);
  /// After `finish`, the task is dropped. The first call opens descriptors, and may throw.
  Ticket after(Clock::duration delay, Task task);
  /// Does nothing once the task is due.
  void cancel(const Ticket& ticket);

  /// Runs what was posted, drops the rest, and ends the thread.
  void finish();

 private:
  std::mutex mutex_;
  std::unique_ptr<boost::asio::thread_pool> thread_;  ///< Null after `finish`.
};

}  // namespace plait::server
