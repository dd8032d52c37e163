#include "runtime/process/log.h"

#include <atomic>
#include <cstdio>
#include <memory>
#include <utility>

#include "plait/log.h"

namespace plait {
namespace {

/// All sinks stay in a list for good. So a warning takes no lock that a fork could find held, and
/// meets no destroyed sink during an exit.
struct Sink {
  std::function<void(std::string_view)> write;
  const Sink* earlier = nullptr;
};

std::atomic<const Sink*>& latest_sink() {
  static std::atomic<const Sink*> latest = nullptr;
  return latest;
}

}  // namespace

void set_log_sink(std::function<void(std::string_view)> sink) {
  Sink* added = std::make_unique<Sink>(Sink{std::move(sink)}).release();
  added->earlier = latest_sink().exchange(added);
}

void core::warn(const char* message) noexcept try {
  const Sink* sink = latest_sink();
  if (sink != nullptr && sink->write) return sink->write(message);
  std::fprintf(stderr, "warning: %s\n", message);
} catch (...) {  // NOLINT(bugprone-empty-catch): a warning must not fail what it is about.
}

}  // namespace plait
