#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace plait::python {

/// Carries the tickets of finished requests from the runtime's threads to a Python thread. Any
/// thread may post, without the GIL, and never waits for the taker. A forked child needs its own.
class Completions {
 public:
  void post(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    tickets_.push_back(ticket);
    posted_.notify_one();
  }

  /// Waits for a ticket, and returns all that there are, oldest first.
  std::vector<std::uint64_t> take() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return !tickets_.empty(); });
    return std::exchange(tickets_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<std::uint64_t> tickets_;
};

}  // namespace plait::python
