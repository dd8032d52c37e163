#pragma once

#include <atomic>
#include <bitset>
#include <condition_variable>

#include "runtime/schedule/scheduler.h"

namespace plait::core {

/// A stream that has been idle for this long frees its memory.
inline constexpr std::chrono::seconds kIdleTime{2};

/// One group, from when a thread is found for it until its callbacks have returned. The scheduler's
/// lock guards it.
struct Run final : Claim, StreamThreads::Host {
  enum class Phase : std::uint8_t { starting, running, calling_back, blocked };

  Run(ScheduledModel& owner, int urgency)
      : Claim{.share = &owner.state.share, .priority = urgency}, model(owner) {}

  void call_helpers() noexcept override;
  void want_core(bool wanted) noexcept override;

  /// Those whose callbacks this thread is calling; else null.
  static Run*& calling();

  ScheduledModel& model;
  Phase phase = Phase::starting;
  Clock::time_point calling_since{};
  bool has_large_outputs = false;
  /// Set in the phase `running`.
  Stream* stream = nullptr;
  Jobs group;

  /// Whether a job that has not ended may go back to the queue, and which have.
  bool may_requeue = true;
  std::bitset<kLargestGroup> requeued;
  /// Tells a batch to do so after its slice.
  std::atomic<bool> gives_way = false;

  /// A callback has submitted to the same model, and this thread will soon be free for that.
  bool takes_next = false;
  bool is_asleep = false;
  std::condition_variable got_core;
};

/// Calls `visit` for each of the model's runs.
template <class Visit>
void for_each_run(const CoreShares& cores, const ScheduledModel& model, const Visit& visit) {
  for (Claim* claim : cores.claims()) {
    if (claim->share == &model.state.share) visit(static_cast<Run&>(*claim));
  }
}

/// Marks the jobs as cancelled, unless the thread that exits has made them since.
void cancel_for_exit(Jobs group);

}  // namespace plait::core
