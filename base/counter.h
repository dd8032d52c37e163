#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace plait::base {

/// When a wait gives up; without a value, never.
using Deadline = std::optional<std::chrono::steady_clock::time_point>;

Deadline deadline_after(std::chrono::nanoseconds timeout);

/// A number that threads can sleep on. Unlike a condition variable it has no lock, so a fork cannot
/// leave it stuck; unlike `std::atomic::wait` it takes a deadline.
class Counter {
 public:
  std::uint32_t get() const { return value_; }

  /// Adds one, and wakes all sleepers.
  void advance();

  /// Sleeps while the number is `seen`. Returns false if the deadline came first.
  bool wait_while(std::uint32_t seen, Deadline deadline = {});

 private:
  std::atomic<std::uint32_t> value_ = 0;
  std::atomic<std::uint32_t> sleepers_ = 0;
};

}  // namespace plait::base
