#include "runtime/schedule/scheduler.h"

#include <algorithm>
#include <functional>
#include <system_error>
#include <utility>

namespace plait::core {
namespace {

void end_without_running(Job& job) {
  job.publish();
  job.finish();
}

void record_timing(std::span<const std::shared_ptr<Job>> group,
                   std::chrono::steady_clock::time_point start) {
  const std::chrono::nanoseconds running = std::chrono::steady_clock::now() - start;
  for (const auto& job : group) {
    job->work.timing = {start - *job->work.arrival, running, static_cast<int>(group.size())};
  }
}

void cancel_unless_made_during_exit(std::span<const std::shared_ptr<Job>> group) {
  for (const auto& job : group) {
    if (!job->work.runs_during_exit) job->mark_cancelled();
  }
}

void cancel_if_unseen(const std::shared_ptr<Job>& job) {
  if (job.use_count() == 1 && !job->has_callback() && job->work.buffers.empty())
    job->mark_cancelled();
}

}  // namespace

Scheduler::Scheduler(const Compiler& compiler, onnx::Import model, const Schedule& schedule,
                     std::vector<Program> programs)
    : signature_(model),
      plugins_(compiler.plugins()),
      queue_limit_(schedule.queue_limit),
      groups_(schedule.groups && !model.resume),
      group_wait_(groups_ ? schedule.group_wait : std::chrono::nanoseconds()),
      idle_(schedule.devices.size()),
      running_(schedule.streams) {
  const auto ready = [&] { return programs.empty() ? nullptr : &programs[variants_.size()]; };
  for (const auto& device : std::span(schedule.devices).first(schedule.devices.size() - 1)) {
    variants_.emplace_back(compiler.on(device), model, schedule.streams, ready());
  }
  // The last takes the weights, and can free each as it packs it.
  variants_.emplace_back(compiler.on(schedule.devices.back()), std::move(model), schedule.streams,
                         ready());
  for (int i = 0; i < schedule.streams; ++i) {
    const std::size_t device = i % variants_.size();
    idle_.add(streams_.emplace_back(variants_[device], device, i, schedule.threads_per_stream,
                                    schedule.profile));
  }
  watch_.emplace(*this);
}

int Scheduler::queued() {
  const Lock lock(mutex_);
  return static_cast<int>(queue_.size());
}

std::string Scheduler::trace() const {
  std::string json =
      R"({"traceEvents":[{"pid":1,"ph":"M","name":"process_name","args":{"name":"Plait"}})";
  for (int i = 0; i < stream_count(); ++i) streams_[i].timeline().append_to(json, i);
  return json + "]}\n";
}

std::shared_ptr<Job> Scheduler::prepare(const Tensors& inputs, const Tensors& buffers,
                                        Job::Callback callback) {
  expect_exit_on_this_thread();
  const bool during_exit = exit_has_begun();
  if (during_exit) yield_to_exit();
  // A callback that submits again whatever the outcome would run on while statics are destroyed.
  if (during_exit && CallbackScope::active() && !is_exiting_thread()) callback = nullptr;
  auto job =
      translating([&] { return std::make_shared<Job>(weak_from_this(), std::move(callback)); });
  Work& work = job->work;
  work.runs_during_exit = during_exit && is_exiting_thread();
  try {
    work.plugins = &plugins_;
    const Program& program = variants_[0].first().program;
    auto& [tensors, symbols] = work.frame;
    tensors.resize(program.tensor_count);
    symbols = signature_.bind(inputs, tensors, work.texts);
    work.texts.use_constants(variants_[0].first().strings);
    program.checks.check(symbols, program.symbols);
    work.buffers = signature_.order_buffers(buffers, inputs);
    if (groups_) work.load = program.load(symbols);
  } catch (...) {
    work.error = current_error();
  }
  return job;
}

bool Scheduler::enqueue(const std::shared_ptr<Job>& job, bool may_wait) noexcept try {
  if (job->work.error) return false;
  job->work.arrival = std::chrono::steady_clock::now();
  Lock lock(mutex_);
  if (closed_) base::fail(base::Code::cancelled, "the model has been dropped");
  if (!may_wait && queue_.size() >= queue_limit_) {
    base::fail(base::Code::queue_full, "the queue is full: its limit is ", queue_limit_,
               " requests");
  }
  if (waiting_workers_ <= queue_.size() && workers_.size() < streams_.size()) start_worker();
  if (group_wait_.count() > 0) job->work.latest_start = base::deadline_after(group_wait_);
  const auto priority_of = [](const std::shared_ptr<Job>& queued) { return queued->work.priority; };
  queue_.insert(std::ranges::upper_bound(queue_, job->work.priority, std::greater(), priority_of),
                job);
  job->work.ticket = ++last_ticket_;
  lock.unlock();
  work_or_end_.notify_one();
  return true;
} catch (...) {
  job->work.error = current_error();
  return false;
}

void Scheduler::follow_up(Job& job, bool queued) {
  if (!queued) {
    end_without_running(job);
  } else if (!CallbackScope::active()) {
    // Waiting inside the queue keeps submitters in order, and the job within reach of a cancel.
    Lock lock(mutex_);
    room_.wait(lock, [&] {
      const auto is_older = [&](const std::shared_ptr<Job>& other) {
        return other->work.ticket < job.work.ticket;
      };
      return queue_.size() <= queue_limit_ ||
             std::cmp_less(std::ranges::count_if(queue_, is_older), queue_limit_);
    });
  }
}

void Scheduler::start_worker() {
  try {
    workers_.emplace_back([self = shared_from_this()] { self->work(); });
  } catch (const std::system_error& error) {
    if (workers_.empty())
      base::fail(base::Code::unavailable, "cannot start a thread: ", error.what());
  }
}

void Scheduler::run_or_submit(const std::shared_ptr<Job>& job) {
  Lock lock(mutex_);
  if (!job->work.error && queue_.empty() && has_free_stream() && group_wait_.count() == 0 &&
      !fork_hold()) {
    run({&job, 1}, lock);
    return;
  }
  lock.unlock();
  submit(job, true);
}

void Scheduler::run_together(std::span<const std::shared_ptr<Job>> group) {
  Lock lock(mutex_);
  while (const base::Deadline until = fork_hold()) stream_returned_.wait_until(lock, *until);
  stream_returned_.wait(lock, [this] { return has_free_stream(); });
  run(group, lock);
}

void Scheduler::work() {
  const CallbackScope scope;
  renew_exit_handler();
  Group group;
  while (true) {
    Lock lock(mutex_);
    ++waiting_workers_;
    while (true) {
      work_or_end_.wait(lock, [this] { return queue_.empty() ? closed_ : has_free_stream(); });
      base::Deadline until = gathering_until();
      if (!until && !queue_.empty()) until = fork_hold();
      if (!until) break;
      work_or_end_.wait_until(lock, *until);
    }
    --waiting_workers_;
    if (queue_.empty()) break;
    const std::span<std::shared_ptr<Job>> taken = take_group(group);
    const BusyScope busy;
    run(taken, lock);
    std::ranges::fill(taken, nullptr);
  }
  work_or_end_.notify_all();
}

base::Deadline Scheduler::gathering_until() const {
  if (closed_ || exit_has_begun()) return {};
  if (queue_.empty() || queue_.size() >= std::min(queue_limit_, kLargestGroup)) return {};
  const Work& first = queue_.front()->work;
  if (!first.latest_start || *first.latest_start <= std::chrono::steady_clock::now()) return {};
  double load = 0;
  for (const std::shared_ptr<Job>& job : queue_) {
    load += job->work.load;
    if (load >= 1 || job->work.priority != first.priority) return {};
  }
  return first.latest_start;
}

std::span<std::shared_ptr<Job>> Scheduler::take_group(Group& group) {
  // Unless the user wants full groups, a fair share only, so that other idle streams get work too.
  const std::size_t takers = group_wait_.count() > 0 ? 1 : idle_.size();
  const std::size_t share = std::min((queue_.size() + takers - 1) / takers, group.size());
  // The busy streams will want some too. Leave it to them once the group is large enough to pay, so
  // that all end a burst together.
  constexpr double kLoadThatPays = 0.3;
  const std::size_t even_share = group_wait_.count() > 0 ? share : queue_.size() / streams_.size();
  // Company would slow down a request that is more urgent than it.
  const int priority = queue_.front()->work.priority;
  std::size_t count = 0;
  double load = 0;
  do {
    Work& work = queue_.front()->work;
    load += work.load;
    work.ticket = 0;
    group[count++] = std::move(queue_.front());
    queue_.pop_front();
  } while (count < share && (count < even_share || load < kLoadThatPays) &&
           queue_.front()->work.priority == priority && load + queue_.front()->work.load <= 1);
  room_.notify_all();
  return std::span(group).first(count);
}

void Scheduler::run(std::span<const std::shared_ptr<Job>> group, Lock& lock) {
  Stream& stream = idle_.take();
  const bool is_first = std::exchange(running_[stream.number()], group).data() == nullptr;
  if (exit_has_begun()) cancel_unless_made_during_exit(group);
  const bool work_is_left = !queue_.empty() && has_free_stream();
  lock.unlock();
  if (work_is_left) work_or_end_.notify_one();
  // `infer` on its own thread has no `Pending` to ask for the timing.
  const base::Deadline start =
      group[0]->work.arrival ? base::Deadline(std::chrono::steady_clock::now()) : base::Deadline();
  {
    const StreamScope scope;
    stream.run(group);
  }
  // By now the kernels have made their statics.
  if (is_first) renew_exit_handler();
  const bool lost =
      std::ranges::any_of(group, [](const auto& job) { return job->work.lost_device; });
  if (start) record_timing(group, *start);
  for (const auto& job : group) job->publish();

  lock.lock();
  running_[stream.number()] = group.first(0);
  idle_.give_back(stream, lost);
  const bool work_is_waiting = !queue_.empty();
  lock.unlock();
  stream_returned_.notify_all();
  if (work_is_waiting) work_or_end_.notify_one();
  // A request with no callback does not wait for those of its neighbours.
  for (const bool with_callback : {false, true}) {
    for (const auto& job : group) {
      if (job->has_callback() == with_callback) job->finish();
    }
  }
}

std::shared_ptr<Job> Scheduler::take_from_queue(const Job& job) {
  if (job.work.ticket == 0) return nullptr;
  const auto place_of = [](const Job& queued) {
    return std::pair(-std::int64_t{queued.work.priority}, queued.work.ticket);
  };
  const auto found = std::ranges::lower_bound(
      queue_, place_of(job), {}, [&](const auto& queued) { return place_of(*queued); });
  if (found == queue_.end() || found->get() != &job) return nullptr;
  std::shared_ptr<Job> taken = std::move(*found);
  queue_.erase(found);
  taken->work.ticket = 0;
  room_.notify_all();
  if (closed_) work_or_end_.notify_all();
  return taken;
}

void Scheduler::run_out_of_turn(const Job& job) {
  Lock lock(mutex_);
  const std::shared_ptr<Job> taken = take_from_queue(job);
  if (!taken) return;
  ++out_of_turn_;
  stream_returned_.wait(lock, [this] { return !paused_ && idle_.size() > 0; });
  --out_of_turn_;
  run({&taken, 1}, lock);
}

void Scheduler::withdraw(const Job& job) {
  Lock lock(mutex_);
  const std::shared_ptr<Job> taken = take_from_queue(job);
  lock.unlock();
  if (!taken) return;
  taken->work.error = Error(ErrorCode::cancelled, "the request was cancelled");
  end_without_running(*taken);
}

void Scheduler::close() {
  Lock lock(mutex_);
  closed_ = true;
  std::ranges::for_each(queue_, cancel_if_unseen);
  for (const auto group : running_) std::ranges::for_each(group, cancel_if_unseen);
  std::vector<std::thread> workers = std::move(workers_);
  lock.unlock();
  work_or_end_.notify_all();
  const bool can_wait = may_join_threads();
  if (!can_wait && !workers.empty()) exit_delay_.emplace();
  for (std::thread& worker : workers) can_wait ? worker.join() : worker.detach();
}

bool Scheduler::is_closed() {
  const Lock lock(mutex_);
  return closed_;
}

void Scheduler::cancel_for_exit() {
  const Lock lock(mutex_);
  std::ranges::for_each(running_, cancel_unless_made_during_exit);
  work_or_end_.notify_all();
}

bool Scheduler::runs_nothing() {
  const Lock lock(mutex_);
  return idle_.none_is_busy();
}

void Scheduler::pause() {
  Lock lock(mutex_);
  paused_ = true;
  stream_returned_.wait(lock, [this] { return idle_.none_is_busy(); });
}

void Scheduler::resume() {
  paused_ = false;
  mutex_.unlock();
  stream_returned_.notify_all();
  work_or_end_.notify_all();
}

void Scheduler::resume_in_child() {
  // The threads that waited on these are gone, and would never take their wake-ups.
  for (auto* condition : {&work_or_end_, &room_, &stream_returned_}) std::construct_at(condition);
  forget_in_child(workers_);
  for (Stream& stream : streams_) stream.forget_threads();
  inherited_.insert(inherited_.end(), queue_.begin(), queue_.end());
  queue_.clear();
  waiting_workers_ = 0;
  out_of_turn_ = 0;
  resume();
}

}  // namespace plait::core
