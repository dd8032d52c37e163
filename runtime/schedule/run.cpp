#include "runtime/schedule/run.h"

#include <algorithm>
#include <utility>

namespace plait::core {
namespace {

using Phase = Run::Phase;
using State = Claim::State;

/// Less than this is not worth a thread that frees it.
constexpr std::size_t kWorthReleasing = 1 << 20;

/// Outputs have left the budget when their callbacks run, so only small ones may pile up there.
constexpr std::size_t kLargeOutputs = 1 << 20;

std::size_t output_bytes(const Run& run, Jobs group) {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < group.size(); ++i) {
    if (run.requeued[i]) continue;
    for (const NamedTensor& output : group[i]->work.outputs) bytes += output.tensor.byte_size();
  }
  return bytes;
}

void record_timing(Jobs group, Clock::time_point start) {
  const std::chrono::nanoseconds running = Clock::now() - start;
  for (const auto& job : group) {
    Work& work = job->work;
    if (!work.arrival) continue;
    work.timing = {start - *work.arrival - work.timing.running, work.timing.running + running,
                   static_cast<int>(group.size())};
  }
}

/// A straggler may weave with its like once more, and then runs alone.
bool restart(Work& work) {
  work.is_straggler = false;
  work.error.reset();
  if (++work.restarts > 1) work.load = 1;
  return true;
}

/// Hold no lock and no stream.
void finish(const Run& run, Jobs group) {
  const auto for_each_ended = [&](const auto& visit) {
    for (std::size_t i = 0; i < group.size(); ++i) {
      if (!run.may_requeue || !run.requeued[i]) visit(*group[i]);
    }
  };
  for_each_ended([](Job& job) { job.publish(); });
  // A request with no callback does not wait for those of its neighbours.
  for (const bool with_callback : {false, true}) {
    for_each_ended([&](Job& job) {
      if (job.has_callback() == with_callback) job.finish();
    });
  }
}

}  // namespace

void cancel_for_exit(Jobs group) {
  for (const auto& job : group) {
    if (!job->work.runs_during_exit) job->mark_cancelled();
  }
}

Run*& Run::calling() {
  thread_local Run* run = nullptr;
  return run;
}

void Run::call_helpers() noexcept {
  Scheduler& scheduler = Scheduler::instance();
  const Scheduler::Lock lock(scheduler.mutex_);
  if (std::exchange(helpers_wanted, model.schedule().threads_per_stream - 1) == 0)
    scheduler.dispatch();
  scheduler.start_helpers(stream->threads());
}

void Run::want_core(bool wanted) noexcept {
  Scheduler& scheduler = Scheduler::instance();
  Scheduler::Lock lock(scheduler.mutex_);
  if (wanted == (state == State::away)) {
    const Clock::time_point now = Clock::now();
    scheduler.cores_.drop_helpers(*this, now);
    stream->threads().allow(0);
    scheduler.cores_.set_state(*this, wanted ? State::waiting : State::away, now);
    scheduler.dispatch();
  }
  is_asleep = true;
  got_core.wait(lock, [this] { return state != State::waiting; });
  is_asleep = false;
}

void Scheduler::work(Run& run, Lock& lock) {
  Group group;
  if (const std::span taken = take_group(run, group); !taken.empty()) {
    const BusyScope busy;
    run_group(run, taken, lock);
    run.resumes = false;
    run.has_large_outputs = output_bytes(run, taken) > kLargeOutputs;
    run.calling_since = last_progress_ = Clock::now();
    // Callbacks keep the core, as most are quick, and this thread then runs the next group on it.
    const bool calls_back = std::ranges::any_of(taken, &Job::has_callback);
    if (!calls_back || run.state != State::running)
      cores_.set_state(run, State::away, run.calling_since);
    if (calls_back) dispatch();
    const std::uint32_t depth = fork_depth();
    lock.unlock();
    Run::calling() = &run;
    finish(run, taken);
    std::ranges::fill(taken, nullptr);
    Run::calling() = nullptr;
    lock.lock();
    if (fork_depth() != depth) return;
  }
  cores_.remove(run, Clock::now());
  leave(run.model, lock);
}

std::span<std::shared_ptr<Job>> Scheduler::take_group(Run& run, Group& group) {
  ScheduledModel& model = run.model;
  ScheduledModel::State& state = model.state;
  const Schedule& schedule = model.schedule();
  // Anything may have happened since the worker was started.
  if (run.state == State::waiting || paused_ || fork_hold() || state.queue.empty() ||
      state.idle.size() <= state.out_of_turn || state.queue.first().priority < run.priority)
    return {};
  if (!state.is_closed && !exit_has_begun() && state.queue.gathering_until()) return {};
  if (shortage_of(model, state.queue.first(), neighbours()).budget != nullptr) {
    // Its outputs may be what the first one waits for.
    const Job* half_done = state.queue.find_half_done();
    if (half_done == nullptr) return {};
    group[0] = take(model, *half_done);
    return std::span(group).first(1);
  }
  int takers = schedule.streams;
  for_each_run(cores_, model, [&](const Run& other) {
    if (other.phase == Phase::running && other.priority >= run.priority) --takers;
  });
  const std::size_t size =
      schedule.group_wait.count() > 0
          ? state.queue.first_group_size(1, 1)
          : state.queue.first_group_size(std::max(takers, 1), schedule.streams);
  state.queue.pop(std::span(group).first(size));
  note_shorter_queue(model);
  return std::span(group).first(size);
}

void Scheduler::run_here(ScheduledModel& model, Jobs group, bool may_requeue, Lock& lock) {
  Run run(model, group[0]->work.priority);
  run.may_requeue = may_requeue;
  try {
    cores_.add(run);
    if (model.schedule().is_on_host()) {
      const bool is_free = waiting_.empty() && cores_.has_room_for(model.state.share);
      cores_.set_state(run, is_free ? State::running : State::waiting, Clock::now());
    }
    run_group(run, group, lock);
    cores_.remove(run, Clock::now());
    dispatch();
  } catch (const std::bad_alloc&) {
    for (const auto& job : group) job->work.error = current_error();
  }
  leave(model, lock);
  lock.unlock();
  finish(run, group);
}

void Scheduler::run_group(Run& run, Jobs group, Lock& lock) {
  ScheduledModel& model = run.model;
  Stream& stream = model.state.idle.take();
  ++busy_streams_;
  run.phase = Phase::running;
  run.priority = group[0]->work.priority;
  run.stream = &stream;
  run.group = group;
  stream.threads().begin(run, model.schedule().is_on_host());
  if (lingering_ == &stream.threads()) lingering_ = nullptr;
  if (exit_has_begun()) core::cancel_for_exit(group);
  bool holds_much = false;
  {
    const GroupMemory memory(model, stream, group);
    dispatch();
    lock.unlock();
    // `infer` on its own thread has no `Pending` to ask for the timing.
    const base::Deadline start =
        group[0]->work.arrival ? base::Deadline(Clock::now()) : base::Deadline();
    for (const auto& job : group) job->work.group_size = run.may_requeue ? group.size() : 0;
    stream.run(group, run.gives_way);
    if (start) record_timing(group, *start);
    if (memory.ran_short()) stream.release_memory();
    for (std::size_t i = 0; run.may_requeue && i < group.size(); ++i) {
      Work& work = group[i]->work;
      run.requeued[i] = work.is_straggler ? restart(work)
                        : work.error
                            ? memory.ran_short() && memory.prepare_retry(work, group.size() == 1)
                            : work.is_half_done();
    }
    holds_much = memory.peak() >= kWorthReleasing || model.budget_of(stream.device()) != nullptr ||
                 Budget::host().used(base::Use::requests) >= kWorthReleasing;
  }
  lock.lock();
  return_stream(run, holds_much);
  for (std::size_t i = 0; run.requeued.any() && i < group.size(); ++i) {
    try {
      if (run.requeued[i]) insert(model, group[i]);
    } catch (...) {
      run.requeued[i] = false;
      group[i]->work.error = current_error();
      group[i]->work.drop_results();
    }
  }
}

void Scheduler::return_stream(Run& run, bool holds_much) {
  Stream& stream = *std::exchange(run.stream, nullptr);
  const Clock::time_point now = Clock::now();
  const bool lost = std::ranges::any_of(std::exchange(run.group, {}),
                                        [](const auto& job) { return job->work.lost_device; });
  run.phase = Phase::calling_back;
  cores_.drop_helpers(run, now);
  if (stream.threads().present() > 0) {
    if (lingering_ != nullptr) lingering_->allow(0);
    lingering_ = &stream.threads();
  }
  stream.idle_since = now;
  run.model.state.idle.give_back(stream, lost);
  --busy_streams_;
  changed_.notify_all();
  if (holds_much) {
    release_at_ = std::min(release_at_, now + kIdleTime);
    wake_timer_at(release_at_);
  }
}

void Scheduler::block_callback() {
  Run* run = Run::calling();
  if (run == nullptr || std::exchange(run->phase, Phase::blocked) == Phase::blocked) return;
  cores_.set_state(*run, State::away, Clock::now());
}

}  // namespace plait::core
