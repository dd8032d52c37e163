#include "runtime/schedule/job_queue.h"

#include <algorithm>
#include <utility>

namespace plait::core {

std::deque<std::shared_ptr<Job>>::const_iterator JobQueue::place_of(const Job& job) const {
  const auto rank = [](const Job& any) {
    return std::pair(-std::int64_t{any.work.priority}, any.work.ticket);
  };
  if (empty() || rank(*jobs_.back()) < rank(job)) return jobs_.end();
  return std::ranges::lower_bound(jobs_, rank(job), {},
                                  [&](const auto& queued) { return rank(*queued); });
}

void JobQueue::insert(const std::shared_ptr<Job>& job) { jobs_.insert(place_of(*job), job); }

std::shared_ptr<Job> JobQueue::take(const Job& job) {
  const auto found = place_of(job);
  if (found == jobs_.end() || found->get() != &job) return nullptr;
  std::shared_ptr<Job> taken = *found;
  jobs_.erase(found);
  return taken;
}

const Job* JobQueue::find_half_done() const {
  const auto found =
      std::ranges::find_if(jobs_, [](const auto& job) { return job->work.is_half_done(); });
  return found != jobs_.end() ? found->get() : nullptr;
}

bool JobQueue::is_within_limit(const Job& job) const {
  if (size() <= limit_) return true;
  const auto is_older = [&](const std::shared_ptr<Job>& other) {
    return other->work.ticket < job.work.ticket;
  };
  const auto found = place_of(job);
  return found == jobs_.end() || found->get() != &job ||
         std::cmp_less(std::ranges::count_if(jobs_, is_older), limit_);
}

base::Deadline JobQueue::gathering_until() const {
  if (empty() || size() >= std::min(limit_, kLargestGroup)) return {};
  const base::Deadline latest = first().latest_start;
  if (!latest || *latest <= std::chrono::steady_clock::now()) return {};
  double load = 0;
  for (const std::shared_ptr<Job>& job : jobs_) {
    load += job->work.load;
    if (load >= 1 || job->work.priority != first().priority) return {};
  }
  return latest;
}

std::size_t JobQueue::first_group_size(std::size_t takers, std::size_t streams) const {
  // A fair share only, so that other idle streams get work too.
  const std::size_t share = std::min((size() + takers - 1) / takers, kLargestGroup);
  // The busy streams will want some too. Leave it to them once the group is large enough to pay, so
  // that all end a burst together.
  constexpr double kLoadThatPays = 0.3;
  const std::size_t even_share = size() / streams;
  std::size_t count = 1;
  for (double load = first().load; count < share && (count < even_share || load < kLoadThatPays);
       ++count) {
    const Work& next = jobs_[count]->work;
    load += next.load;
    // Other members would slow down a request that is more urgent than they are.
    if (next.priority != first().priority || load > 1) break;
  }
  return count;
}

void JobQueue::pop(std::span<std::shared_ptr<Job>> group) {
  for (std::shared_ptr<Job>& member : group) {
    member = std::move(jobs_.front());
    jobs_.pop_front();
  }
}

}  // namespace plait::core
