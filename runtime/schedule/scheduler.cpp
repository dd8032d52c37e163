#include "runtime/schedule/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/machine.h"
#include "runtime/schedule/run.h"

namespace plait::core {
namespace {

using Phase = Run::Phase;

void end_without_running(Job& job) {
  job.publish();
  job.finish();
}

void cancel_if_unseen(const std::shared_ptr<Job>& job) {
  if (job.use_count() == 1 && !job->has_callback() && job->work.buffers.empty())
    job->mark_cancelled();
}

}  // namespace

Scheduler::Scheduler() : threads_(mutex_, [this] { dispatch(); }) {
  watch_scheduler(*this);
  Budget::set_reclaimer([](const Budget& budget) {
    Scheduler& self = instance();
    const Lock lock(self.mutex_);
    reclaim_memory(self.models_, budget);
  });
}

Scheduler& Scheduler::instance() {
  // A model may be a static that dies later.
  static Scheduler* const kScheduler = std::make_unique<Scheduler>().release();
  return *kScheduler;
}

void Scheduler::add(ScheduledModel& model) {
  const std::vector<int> own = base::allowed_cpus();
  std::vector<int> cpus;
  Lock lock(mutex_);
  if (models_.empty()) cpus_.clear();
  std::ranges::set_union(cpus_, own, std::back_inserter(cpus));
  if (cpus_.empty()) {
    usable_cores_ = 1;
    threads_.set_cpus({});
  } else if (own != cpus_) {
    // Threads that are pinned to different CPUs share the pool.
    threads_.set_cpus(cpus);
  }
  cpus_ = cpus;
  lock.unlock();
  const int cores = base::usable_cores(cpus);
  lock.lock();
  usable_cores_ = std::max(usable_cores_, cores);
  waiting_.reserve(models_.size() + 1);
  offers_.reserve(models_.size() + 1);
  models_.push_back(&model);
  count_cores();
}

void Scheduler::remove(ScheduledModel& model) {
  Lock lock(mutex_);
  model.state.is_closed = true;
  for (Stream& stream : model.streams_) {
    if (lingering_ == &stream.threads()) lingering_ = nullptr;
    stream.threads().allow(0);
    changed_.wait(lock, [&] { return stream.threads().present() == 0; });
  }
  changed_.wait(lock, [&] { return model.state.idle.none_is_busy(); });
  std::erase(models_, &model);
  count_cores();
  if (models_.empty()) timer_.notify_one();
}

void Scheduler::count_cores() {
  int cores = usable_cores_;
  for (const ScheduledModel* model : models_)
    cores = std::max(cores, model->schedule().least_cores);
  cores_.set_cores(cores);
  threads_.keep(models_.empty() ? 0 : cores + 1);
}

void Scheduler::insert(ScheduledModel& model, const std::shared_ptr<Job>& job) {
  threads_.ensure_a_thread();
  if (job->work.ticket == 0) job->work.ticket = ++last_ticket_;
  model.state.queue.insert(job);
  if (model.state.queue.size() == 1) waiting_.push_back(&model);
}

std::shared_ptr<Job> Scheduler::take(ScheduledModel& model, const Job& job) {
  std::shared_ptr<Job> taken = model.state.queue.take(job);
  if (taken) note_shorter_queue(model);
  return taken;
}

void Scheduler::note_shorter_queue(ScheduledModel& model) {
  model.state.shortage = {};
  if (model.state.queue.empty()) std::erase(waiting_, &model);
  model.state.room.notify_all();
}

Neighbours Scheduler::neighbours() const {
  return {models_, waiting_, busy_streams_ > 0, cores_.cores()};
}

bool Scheduler::enqueue(ScheduledModel& model, Jobs jobs, bool may_wait) noexcept {
  if (jobs[0]->work.error) return false;
  const Clock::time_point now = Clock::now();
  const Schedule& schedule = model.schedule();
  const Lock lock(mutex_);
  try {
    if (model.state.is_closed) base::fail(base::Code::cancelled, "the model has been dropped");
    if (!may_wait && model.state.queue.size() >= schedule.queue_limit) {
      base::fail(base::Code::queue_full, "the queue is full: its limit is ", schedule.queue_limit,
                 " requests");
    }
    for (const auto& job : jobs) {
      job->work.arrival = now;
      if (schedule.group_wait.count() > 0 && model.groups_)
        job->work.latest_start = now + schedule.group_wait;
      insert(model, job);
    }
  } catch (...) {
    for (const auto& job : jobs) {
      take(model, *job);
      job->work.error = current_error();
    }
    return false;
  }
  // Another worker would displace the helpers that are spinning for this one.
  if (Run* run = Run::calling(); run != nullptr && &run->model == &model)
    run->takes_next = schedule.threads_per_stream > 1;
  dispatch();
  return true;
}

void Scheduler::add_reclaimable(ScheduledModel& model, Reclaimable& kept) {
  const Lock lock(mutex_);
  model.state.reclaimable.push_back(&kept);
}

void Scheduler::remove_reclaimable(ScheduledModel& model, Reclaimable& kept) {
  const Lock lock(mutex_);
  std::erase(model.state.reclaimable, &kept);
}

void Scheduler::follow_up(ScheduledModel& model, Job& job, bool queued) {
  if (!queued) {
    end_without_running(job);
  } else if (!CallbackScope::active()) {
    // Waiting inside the queue keeps submitters in order, and the job within reach of a cancel.
    Lock lock(mutex_);
    model.state.room.wait(lock, [&] { return model.state.queue.is_within_limit(job); });
  }
}

void Scheduler::submit(ScheduledModel& model, const std::shared_ptr<Job>& job, bool may_wait) {
  follow_up(model, *job, enqueue(model, {&job, 1}, may_wait));
}

void Scheduler::run_or_submit(ScheduledModel& model, const std::shared_ptr<Job>& job) {
  const ScheduledModel::State& state = model.state;
  const Schedule& schedule = model.schedule();
  Lock lock(mutex_);
  block_callback();
  int running = 0;
  for_each_run(cores_, model, [&](const Run& run) { running += run.phase <= Phase::running; });
  if (!job->work.error && state.queue.empty() && !paused_ && running < schedule.streams &&
      state.idle.size() > state.out_of_turn && schedule.group_wait.count() == 0 && !fork_hold() &&
      shortage_of(model, job->work, neighbours()).budget == nullptr) {
    job->work.ticket = ++last_ticket_;
    return run_here(model, {&job, 1}, /*may_requeue=*/true, lock);
  }
  lock.unlock();
  submit(model, job, true);
}

void Scheduler::run_together(ScheduledModel& model, Jobs group) {
  Lock lock(mutex_);
  while (const base::Deadline until = fork_hold()) changed_.wait_until(lock, *until);
  changed_.wait(lock,
                [&] { return !paused_ && model.state.idle.size() > model.state.out_of_turn; });
  run_here(model, group, /*may_requeue=*/false, lock);
}

void Scheduler::run_out_of_turn(ScheduledModel& model, const Job& job) {
  Lock lock(mutex_);
  block_callback();
  const std::shared_ptr<Job> taken = take(model, job);
  if (!taken) return dispatch();
  ++model.state.out_of_turn;
  const auto has_stream = [&] { return !paused_ && model.state.idle.size() > 0; };
  if (!has_stream()) dispatch();
  changed_.wait(lock, has_stream);
  --model.state.out_of_turn;
  run_here(model, {&taken, 1}, /*may_requeue=*/false, lock);
}

void Scheduler::withdraw(ScheduledModel& model, const Job& job) {
  Lock lock(mutex_);
  const std::shared_ptr<Job> taken = take(model, job);
  if (!taken) return;
  taken->work.drop_results();
  dispatch();
  leave(model, lock);
  lock.unlock();
  taken->work.error = Error(ErrorCode::cancelled, "the request was cancelled");
  end_without_running(*taken);
}

bool Scheduler::is_done(const ScheduledModel& model) const {
  return model.state.queue.empty() && model.state.out_of_turn == 0 &&
         model.state.idle.none_is_busy() &&
         std::ranges::count(cores_.claims(), &model.state.share, &Claim::share) == 0;
}

void Scheduler::leave(ScheduledModel& model, Lock& lock) {
  if (!model.state.is_closed || !is_done(model)) return;
  changed_.notify_all();
  std::shared_ptr<ScheduledModel> last = std::move(model.state.self);
  if (!last) return;
  dispatch();
  lock.unlock();
  last.reset();
  lock.lock();
}

void Scheduler::close(ScheduledModel& model) {
  Lock lock(mutex_);
  model.state.is_closed = true;
  std::ranges::for_each(model.state.queue.jobs(), cancel_if_unseen);
  for_each_run(cores_, model,
               [](const Run& run) { std::ranges::for_each(run.group, cancel_if_unseen); });
  dispatch();
  if (may_join_threads()) {
    changed_.wait(lock, [&] { return is_done(model); });
  } else if (!is_done(model)) {
    model.state.self = model.shared_from_this();
    model.exit_delay_.emplace();
  }
}

bool Scheduler::is_closed(const ScheduledModel& model) {
  const Lock lock(mutex_);
  return model.state.is_closed;
}

int Scheduler::queued(const ScheduledModel& model) {
  const Lock lock(mutex_);
  return static_cast<int>(model.state.queue.size());
}

void Scheduler::post(std::function<void()> task) {
  const Lock lock(mutex_);
  threads_.start([task = std::move(task)](Lock& held) mutable {
    const BusyScope busy;
    held.unlock();
    std::exchange(task, nullptr)();
    held.lock();
  });
}

void Scheduler::hurry(ScheduledModel& model, int priority) {
  const Lock lock(mutex_);
  for (const auto& job : model.state.queue.jobs())
    job->work.priority = std::max(job->work.priority, priority);
  for_each_run(cores_, model, [&](Run& run) { run.priority = std::max(run.priority, priority); });
  dispatch();
}

void Scheduler::leave_core() {
  const Lock lock(mutex_);
  block_callback();
  dispatch();
}

void Scheduler::cancel_for_exit() {
  const Lock lock(mutex_);
  for (Claim* claim : cores_.claims()) core::cancel_for_exit(static_cast<Run*>(claim)->group);
  dispatch();
}

bool Scheduler::runs_nothing() {
  const Lock lock(mutex_);
  return busy_streams_ == 0;
}

bool Scheduler::queues_nothing() {
  const Lock lock(mutex_);
  return waiting_.empty();
}

void Scheduler::pause() {
  Lock lock(mutex_);
  paused_ = true;
  changed_.wait(lock, [this] { return busy_streams_ == 0; });
}

void Scheduler::resume() {
  paused_ = false;
  dispatch();
  mutex_.unlock();
  changed_.notify_all();
}

void Scheduler::resume_in_child() {
  // The threads that waited on these are gone, and would never take their wake-ups.
  for (auto* condition : {&changed_, &timer_}) std::construct_at(condition);
  threads_.forget_threads();
  cores_ = {};
  count_cores();
  Run::calling() = nullptr;
  for (ScheduledModel* model : models_) {
    ScheduledModel::State& state = model->state;
    std::construct_at(&state.room);
    for (const auto& job : state.queue.jobs()) inherited_.emplace_back(job)->work.drop_results();
    state.queue.clear();
    state.share = {.most_cores = state.share.most_cores};
    state.out_of_turn = 0;
    model->state.reclaimable.clear();
    for (Stream& stream : model->streams_) stream.resume_in_child(model->schedule().is_on_host());
  }
  for (Budget* budget = &Budget::host(); budget != nullptr; budget = budget->next())
    budget->forget_caches();
  waiting_.clear();
  helpers_ = 0;
  lingering_ = nullptr;
  has_timer_ = false;
  timer_at_ = release_at_ = Clock::time_point::max();
  resume();
}

}  // namespace plait::core
