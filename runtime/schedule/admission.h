// Which jobs wait for memory. All of this needs the scheduler's lock.
#pragma once

#include <span>

#include "runtime/schedule/scheduled_model.h"

namespace plait::core {

/// The rest of the process, as a job that would start sees it.
struct Neighbours {
  std::span<ScheduledModel* const> all;
  /// Those whose queues are not empty.
  std::span<ScheduledModel* const> waiting;
  bool any_stream_is_busy = false;
  int cores = 1;
};

/// What a job should wait for, before it takes the model's next idle stream. The budget is null if
/// it may start: it then has room, or waiting would not help.
ScheduledModel::Shortage shortage_of(const ScheduledModel& model, const Work& work,
                                     const Neighbours& neighbours);

/// Has every idle stream and every `Reclaimable` free what it has of that budget.
void reclaim_memory(std::span<ScheduledModel* const> models, const Budget& budget);

/// Sets each budget's `awaited`.
void announce_shortages(std::span<ScheduledModel* const> waiting);

/// What is set aside while a group runs on a stream, on this thread.
class GroupMemory {
 public:
  GroupMemory(const ScheduledModel& model, const Stream& stream, Jobs group);

  /// Whether a budget has refused the group anything.
  bool ran_short() const { return host_.refused() > 0 || device_.refused() > 0; }
  std::size_t peak() const { return host_.peak(); }

  /// For a job that failed when it ran short: whether it could fit later, or alone. If so, the job
  /// is made ready to start again.
  bool prepare_retry(Work& work, bool was_alone) const;

 private:
  GroupMemory(Budget* device, const Need& need);

  const Budget* device_budget_;
  Reservation host_;
  Reservation device_;
};

}  // namespace plait::core
