#include <malloc.h>

#include <algorithm>
#include <utility>

#include "runtime/schedule/run.h"

namespace plait::core {
namespace {

using namespace std::chrono_literals;
using Phase = Run::Phase;
using State = Claim::State;

constexpr Clock::time_point kNever = Clock::time_point::max();
/// How often the shares are looked at while anything waits.
constexpr auto kTick = 10ms;
/// Callbacks that take longer have blocked. A model may have this many threads in such.
constexpr auto kQuickCallbacks = 5ms;
constexpr int kMostBlocked = 64;
/// If no group ends for this long, a model that waits gets a thread whatever their number.
constexpr auto kStall = 250ms;

Run& run_of(Claim* claim) { return static_cast<Run&>(*claim); }

/// How many of the model's queued jobs a worker is about to come for.
std::size_t workers_coming(const CoreShares& cores, const ScheduledModel& model) {
  std::size_t count = 0;
  for_each_run(cores, model, [&](const Run& run) {
    if (run.phase == Phase::starting || (run.phase == Phase::calling_back && run.takes_next))
      ++count;
  });
  return count;
}

}  // namespace

void Scheduler::dispatch() noexcept {
  // A lone small request needs no decision.
  const auto is_content = [](const Claim* claim) {
    return claim->state != State::waiting && claim->helpers_wanted == 0;
  };
  const bool is_quiet =
      waiting_.empty() && lingering_ == nullptr && std::ranges::all_of(cores_.claims(), is_content);
  if (std::exchange(was_quiet_, is_quiet) && is_quiet) return;
  const Clock::time_point now = Clock::now();
  // A displaced group that nobody wants only unwinds, which needs no core.
  for (Claim* claim : cores_.claims()) {
    const Jobs group = run_of(claim).group;
    if (claim->state == State::waiting && !group.empty() &&
        std::ranges::all_of(group, [](const auto& job) { return job->work.is_cancelled(); }))
      cores_.set_state(*claim, State::away, now);
  }
  bool has_threads = true;
  for (bool goes_on = true; goes_on;) {
    offers_.clear();
    for (ScheduledModel* model : waiting_) {
      if (model->schedule().is_on_host()) {
        if (has_threads && prepare_offer(*model, now) && has_thread_for(*model, now))
          offers_.push_back(&model->state.offer);
      } else {
        while (has_threads && prepare_offer(*model, now)) has_threads = start_worker(*model, now);
      }
    }
    const Claim* winner = cores_.rebalance(offers_, now);
    goes_on = winner != nullptr;
    for (ScheduledModel* model : waiting_) {
      if (&model->state.offer == winner) has_threads = start_worker(*model, now);
    }
  }
  lacks_threads_ = !has_threads;
  announce_shortages(waiting_);
  tell_groups(now);
}

bool Scheduler::prepare_offer(ScheduledModel& model, Clock::time_point now) {
  ScheduledModel::State& state = model.state;
  const Schedule& schedule = model.schedule();
  const std::size_t coming = workers_coming(cores_, model);
  state.shortage = {};
  // With no spare stream, an urgent job waits for the groups that run, so those are as urgent.
  for_each_run(cores_, model, [&](Run& run) {
    if (run.phase == Phase::running && !schedule.has_spare_streams())
      run.priority = std::max(run.priority, state.queue.first().priority);
  });
  if (paused_ || fork_hold() || state.queue.size() <= coming ||
      state.idle.size() <= coming + state.out_of_turn)
    return false;
  const Work& next = state.queue.jobs()[coming]->work;
  int busy = 0;
  int blocked = 0;
  for_each_run(cores_, model, [&](const Run& run) {
    if (run.phase == Phase::blocked && schedule.is_elastic && !run.has_large_outputs &&
        ++blocked <= kMostBlocked)
      return;
    if (run.priority >= next.priority || !schedule.has_spare_streams()) ++busy;
  });
  if (busy >= schedule.streams) return false;
  if (schedule.group_wait.count() > 0 && !state.is_closed && !exit_has_begun()) {
    const base::Deadline until = state.queue.gathering_until();
    if (until) wake_timer_at(*until);
    if (until || coming > 0) return false;
  }
  state.shortage = shortage_of(model, state.queue.first(), neighbours());
  if (state.shortage.budget != nullptr && (coming > 0 || state.queue.find_half_done() == nullptr))
    return false;
  state.offer.priority = next.priority;
  state.offer.since = next.arrival.value_or(now);
  state.offer.safe_until = {};
  return true;
}

/// Each group that has been displaced keeps a thread, and so few may be.
bool Scheduler::has_spare_thread() const {
  return threads_.has_idle() || threads_.size() < 2 * cores_.cores() + 1;
}

bool Scheduler::has_thread_for(const ScheduledModel& model, Clock::time_point now) const {
  const auto is_less_urgent = [&](const Claim* claim) {
    return claim->state == State::running && claim->priority < model.state.offer.priority;
  };
  return has_spare_thread() || cores_.has_room_for(model.state.share) ||
         now - last_progress_ > kStall || std::ranges::any_of(cores_.claims(), is_less_urgent);
}

bool Scheduler::start_worker(ScheduledModel& model, Clock::time_point now) noexcept {
  std::shared_ptr<Run> run;
  try {
    run = std::make_shared<Run>(model, model.state.offer.priority);
    cores_.add(*run);
    threads_.start([this, run](Lock& lock) { work(*run, lock); });
  } catch (const std::exception&) {
    // The jobs stay in the queue, for a thread that exists.
    if (run) cores_.remove(*run, now);
    return false;
  }
  if (model.schedule().is_on_host()) cores_.start(*run, model.state.offer, now);
  last_progress_ = now;
  return true;
}

void Scheduler::start_helpers(StreamThreads& threads) noexcept {
  while (has_spare_thread() || helpers_ < cores_.cores() - 1) {
    const int number = threads.fill_vacancy();
    if (number == 0) return;
    const auto help = [this, &threads, number](Lock& lock) {
      while (true) {
        lock.unlock();
        threads.help(number);
        lock.lock();
        // A loop that has just started may have counted on this helper.
        threads.vacate(number);
        if (!threads.has_task_for(number)) break;
        threads.occupy(number);
      }
      --helpers_;
      changed_.notify_all();
    };
    try {
      threads_.start(help);
      ++helpers_;
    } catch (const std::exception&) {
      return threads.vacate(number);  // Loops run on the threads that there are.
    }
  }
}

void Scheduler::tell_groups(Clock::time_point now) {
  if (lingering_ != nullptr && lingering_->present() == 0) lingering_ = nullptr;
  if (lingering_ != nullptr)
    lingering_->allow(std::clamp(cores_.unused(), 0, lingering_->allowed()));
  bool anything_waits = std::ranges::any_of(waiting_, [&](const ScheduledModel* model) {
    std::size_t starting = 0;
    for_each_run(cores_, *model, [&](const Run& run) { starting += run.phase == Phase::starting; });
    return model->state.queue.size() > starting;
  });
  for (Claim* claim : cores_.claims()) {
    Run& run = run_of(claim);
    if (run.phase != Phase::running) continue;
    anything_waits = anything_waits || run.state == State::waiting ||
                     (run.helpers < run.helpers_wanted && cores_.claims().size() > 1);
    StreamThreads& threads = run.stream->threads();
    threads.set_displaced(run.state == State::waiting);
    if (run.is_asleep && run.state != State::waiting) run.got_core.notify_one();
    if (run.helpers_wanted > 0) {
      const bool has_more = run.helpers > threads.allowed();
      threads.allow(run.helpers);
      if (has_more) start_helpers(threads);
    }
    const ScheduledModel::State& state = run.model.state;
    run.gives_way.store(run.may_requeue && !state.queue.empty() &&
                            state.queue.first().priority > run.group[0]->work.priority &&
                            state.shortage.budget == nullptr &&
                            workers_coming(cores_, run.model) == 0,
                        std::memory_order_relaxed);
  }
  if (anything_waits) wake_timer_at(now + kTick);
  if (!has_timer_ && timer_at_ != kNever && !models_.empty()) wake_timer_at(timer_at_);
}

void Scheduler::wake_timer_at(Clock::time_point time) noexcept {
  if (time < timer_at_) timer_.notify_one();
  timer_at_ = std::min(timer_at_, time);
  if (has_timer_) return;
  try {
    threads_.start([this](Lock& lock) { keep_time(lock); });
    has_timer_ = true;
  } catch (const std::exception&) {
    return;  // The next call tries again.
  }
}

void Scheduler::keep_time(Lock& lock) {
  while (timer_at_ != kNever && !models_.empty()) {
    const Clock::time_point now = Clock::now();
    if (now < timer_at_) {
      timer_.wait_until(lock, Clock::time_point(timer_at_));
      continue;
    }
    for (Claim* claim : cores_.claims()) {
      Run& run = run_of(claim);
      if (run.phase != Phase::calling_back || now - run.calling_since < kQuickCallbacks) continue;
      run.phase = Phase::blocked;
      cores_.set_state(run, State::away, now);
    }
    if (now >= release_at_) release_idle_memory(lock);
    timer_at_ = release_at_;
    dispatch();
    // This thread may be the only one that can run what waits.
    if (lacks_threads_) break;
  }
  if (models_.empty()) timer_at_ = release_at_ = kNever;
  has_timer_ = false;
}

/// One stream at a time, and without the lock: a GPU's driver may wait for all of its work.
void Scheduler::release_idle_memory(Lock& lock) {
  release_at_ = exit_has_begun() ? kNever : Clock::now() + kIdleTime;
  if (paused_ || fork_hold() || exit_has_begun()) return;
  ScheduledModel* owner = nullptr;
  Stream* oldest = nullptr;
  for (ScheduledModel* model : models_) {
    for (Stream* stream : model->state.idle.all()) {
      if (!stream->holds_memory() || model->state.is_closed) continue;
      if (oldest != nullptr && oldest->idle_since <= stream->idle_since) continue;
      owner = model;
      oldest = stream;
    }
  }
  release_at_ = oldest != nullptr ? oldest->idle_since + kIdleTime : kNever;
  if (release_at_ > Clock::now()) return;
  owner->state.idle.take(*oldest);
  const bool is_quiet = ++busy_streams_ == 1 && waiting_.empty();
  lock.unlock();
  const std::size_t before = Budget::host().used();
  oldest->release_memory();
#ifdef __GLIBC__
  // What its requests have freed may lie in the heap.
  if (is_quiet && Budget::host().used() < before) malloc_trim(0);
#endif
  lock.lock();
  owner->state.idle.give_back_cold(*oldest);
  --busy_streams_;
  changed_.notify_all();
  leave(*owner, lock);
}

}  // namespace plait::core
