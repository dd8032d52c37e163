#include "runtime/profile/timeline.h"

#include <nlohmann/json.hpp>

#include "base/fault.h"

namespace plait::core {
namespace {

/// Names come from files, and need not be UTF-8.
std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

double microseconds(Timeline::Clock::duration length) {
  return std::chrono::duration<double, std::micro>(length).count();
}

}  // namespace

void Timeline::add(Event event) noexcept try {
  const std::lock_guard lock(mutex_);
  if (events_.size() == kMostEvents) events_.pop_front();
  events_.push_back(std::move(event));
} catch (const std::bad_alloc&) {
  return;  // The request matters more than its trace.
}

void Timeline::add_step(std::shared_ptr<const StepProfile> step, Clock::duration length) noexcept {
  add({Clock::now() - length, length, std::move(step)});
}

void Timeline::add_group(std::size_t requests, Clock::duration length) noexcept {
  add({Clock::now() - length, length, nullptr, requests});
}

bool Timeline::empty() const {
  const std::lock_guard lock(mutex_);
  return events_.empty();
}

void Timeline::append_to(std::string& json, int stream) const {
  std::unique_lock lock(mutex_);
  const std::deque<Event> events = events_;
  lock.unlock();
  const std::string start = base::str(",\n", R"({"pid":1,"tid":)", stream + 1, ",");
  json +=
      base::str(start, R"("ph":"M","name":"thread_name","args":{"name":"stream )", stream, "\"}}");
  for (const auto& [time, length, step, requests] : events) {
    json += base::str(start, R"("ph":"X","ts":)", microseconds(time.time_since_epoch()),
                      R"(,"dur":)", microseconds(length));
    json += step ? base::str(R"(,"cat":"kernel","name":)", json_string(step->kernel),
                             R"(,"args":{"node":)", json_string(step->node), R"(,"device":)",
                             json_string(step->device), "}}")
                 : base::str(R"(,"cat":"group","name":"group of )", requests,
                             R"(","args":{"requests":)", requests, "}}");
  }
}

}  // namespace plait::core
