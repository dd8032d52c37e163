#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "plait/model.h"

namespace plait::core {

/// What one stream has run lately. Any thread may read it.
class Timeline {
 public:
  using Clock = std::chrono::steady_clock;

  /// Older events are dropped.
  static constexpr std::size_t kMostEvents = 100'000;

  /// These record something that has just ended.
  void add_step(std::shared_ptr<const StepProfile> step, Clock::duration length) noexcept;
  void add_group(std::size_t requests, Clock::duration length) noexcept;

  bool empty() const;

  /// Appends its events to a list in Chrome's trace format, each after a comma.
  void append_to(std::string& json, int stream) const;

 private:
  struct Event {
    Clock::time_point start;
    Clock::duration length{};
    /// Null for a group.
    std::shared_ptr<const StepProfile> step;
    std::size_t requests = 0;
  };

  void add(Event event) noexcept;

  mutable std::mutex mutex_;
  std::deque<Event> events_;
};

}  // namespace plait::core
