// What the supervisor knows of its workers, without changing them.
#include <algorithm>

#include "runtime/server/workers/supervisor.h"

namespace plait::server {
namespace {

/// After so many failed starts in a row, requests no longer wait for that worker.
constexpr int kMostStrikes = 3;
/// How many more open requests a worker may have, and still get those of its affinities.
constexpr std::size_t kAffinityLead = 4;

}  // namespace

std::shared_ptr<Link> Supervisor::choose(std::uint64_t model, const Link* reserved,
                                         std::optional<std::size_t> affinity) const {
  const std::lock_guard lock(mutex_);
  return choose_locked(model, reserved, affinity);
}

std::shared_ptr<Link> Supervisor::choose_locked(std::uint64_t model, const Link* reserved,
                                                std::optional<std::size_t> affinity) const {
  if (closed_) fail(Status::unavailable, "the server is shutting down");
  std::shared_ptr<Link> best;
  std::size_t fewest = 0;
  bool is_coming = false;
  for (const Worker& worker : workers_) {
    const auto found = worker.models.find(model);
    const State state = found == worker.models.end() ? State::loading : found->second;
    const bool can_take = state == State::loaded && worker.link.get() != reserved;
    const auto open = can_take ? worker.link->open_requests() : std::nullopt;
    const bool is_preferred = affinity && &worker == &workers_[*affinity % workers_.size()];
    const std::size_t load = open.value_or(0) + (is_preferred ? 0 : kAffinityLead + 1);
    if (open && (!best || load < fewest)) {
      best = worker.link;
      fewest = load;
    }
    is_coming |= state <= State::loaded && worker.strikes < kMostStrikes;
  }
  if (best || is_coming) return best;
  const auto loaded = models_.find(model);
  const bool has_cause = loaded != models_.end() && loaded->second.failure;
  fail(Status::unavailable, "no ", settings_.noun,
       " has the model: ", has_cause ? loaded->second.failure->what() : last_end_);
}

int Supervisor::queued(std::uint64_t model) const {
  int count = 0;
  const std::lock_guard lock(mutex_);
  for (const Worker& worker : workers_) {
    if (worker.report.depths.contains(model)) count += worker.report.depths.at(model);
  }
  return count;
}

std::vector<std::vector<core::MemoryUse>> Supervisor::memory() const {
  std::vector<std::vector<core::MemoryUse>> all;
  const std::lock_guard lock(mutex_);
  for (const Worker& worker : workers_) all.push_back(worker.report.memory);
  return all;
}

WorkerCounts Supervisor::counts() const {
  const std::lock_guard lock(mutex_);
  return {static_cast<int>(std::ranges::count(workers_, true, &Worker::is_ready)), replaced_};
}

}  // namespace plait::server
