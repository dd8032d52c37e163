#pragma once

#include <array>
#include <deque>
#include <memory>
#include <span>

#include "runtime/schedule/job.h"

namespace plait::core {

/// Of fixed size, so that a worker never needs memory that it might not get.
using Group = std::array<std::shared_ptr<Job>, kLargestGroup>;

/// One model's jobs that wait, by priority and then by ticket.
class JobQueue {
 public:
  explicit JobQueue(std::size_t limit) : limit_(limit) {}

  const std::deque<std::shared_ptr<Job>>& jobs() const { return jobs_; }
  bool empty() const { return jobs_.empty(); }
  std::size_t size() const { return jobs_.size(); }
  std::size_t limit() const { return limit_; }
  Work& first() const { return jobs_.front()->work; }

  void insert(const std::shared_ptr<Job>& job);
  /// Null unless the job is here.
  std::shared_ptr<Job> take(const Job& job);
  void clear() { jobs_.clear(); }

  /// The first batch that has given way between its slices, or null.
  const Job* find_half_done() const;

  /// Whether fewer jobs than the limit have come before this one.
  bool is_within_limit(const Job& job) const;

  /// When the first group should start at the latest, if it is to wait for more requests.
  base::Deadline gathering_until() const;

  /// How many jobs the first group has, if `takers` of the model's `streams` are about to take one.
  std::size_t first_group_size(std::size_t takers, std::size_t streams) const;
  void pop(std::span<std::shared_ptr<Job>> group);

 private:
  std::deque<std::shared_ptr<Job>>::const_iterator place_of(const Job& job) const;

  const std::size_t limit_;
  std::deque<std::shared_ptr<Job>> jobs_;
};

}  // namespace plait::core
