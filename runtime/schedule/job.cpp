#include "runtime/schedule/job.h"

#include <algorithm>
#include <utility>

#include "runtime/process/process.h"
#include "runtime/schedule/scheduler.h"

namespace plait::core {
namespace {

/// While this thread is in a callback: the last of the jobs whose callbacks it has yet to finish.
Job*& last_in_line() {
  thread_local Job* job = nullptr;
  return job;
}

}  // namespace

Job::Job(std::weak_ptr<ScheduledModel> model, Callback callback)
    : model_(std::move(model)),
      callback_(std::move(callback)),
      has_callback_(callback_ != nullptr),
      fork_depth_(fork_depth()) {}

void Job::publish() { phase_.advance(); }

void Job::finish() {
  work.frame.tensors.clear();
  work.departing.reset();
  work.buffers.clear();
  work.texts = {};
  if (!callback_) {
    phase_.advance();
    return;
  }
  // A callback that resubmits a request that fails at once would otherwise recurse without bound.
  if (Job* last = std::exchange(last_in_line(), this)) {
    last->next_ = shared_from_this();
    return;
  }
  const CallbackScope scope;
  for (std::shared_ptr<Job> job = shared_from_this(); job;) {
    job->call_back();
    if (!job->next_) last_in_line() = nullptr;
    job = std::move(job->next_);
  }
}

void Job::call_back() {
  const base::DefaultFloatMode mode;
  try {
    callback_(pending());
  } catch (...) {
    callback_error_ = std::current_exception();
  }
  callback_ = nullptr;
  phase_.advance();
}

bool Job::is_inherited() const { return fork_depth_ != fork_depth(); }

bool Job::has_result() const { return phase_.get() >= published || is_inherited(); }

bool Job::has_finished() const { return phase_.get() == finished || is_inherited(); }

std::exception_ptr Job::callback_error() const {
  return phase_.get() == finished ? callback_error_ : nullptr;
}

bool Job::wait(base::Deadline deadline) {
  const bool in_callback = CallbackScope::active();
  // All of the model's streams may count as busy with callbacks like this one. And a job that is
  // running now may go back to the queue.
  constexpr std::chrono::milliseconds kLookAgain{10};
  while (in_callback && !has_result()) {
    const auto now = std::chrono::steady_clock::now();
    if (deadline && *deadline <= now) return false;
    if (const auto model = model_.lock()) Scheduler::instance().run_out_of_turn(*model, *this);
    phase_.wait_while(running, std::min(deadline.value_or(now + kLookAgain), now + kLookAgain));
  }
  const Phase goal = in_callback ? published : finished;
  for (std::uint32_t phase = phase_.get(); phase < goal && !is_inherited(); phase = phase_.get()) {
    if (!phase_.wait_while(phase, deadline)) return false;
  }
  return true;
}

const Tensors& Job::result() const {
  const std::uint32_t phase = phase_.get();
  if (phase == running) {
    throw Error(
        ErrorCode::cancelled,
        "the request was in flight when the process forked, and goes on only in the parent");
  }
  if (work.error) {
    yield_to_exit();
    throw Error(*work.error);
  }
  if (phase == finished && callback_error_) std::rethrow_exception(callback_error_);
  return work.outputs;
}

void Job::cancel() {
  if (has_result()) return;
  mark_cancelled();
  if (const auto model = model_.lock()) Scheduler::instance().withdraw(*model, *this);
}

Need total_need(Jobs group) {
  Need total;
  for (const auto& job : group) {
    const Need& need = job->work.need;
    if (!job->work.is_half_done()) total.outputs += need.on_host() - need.host;
    total.host += need.host;
    total.device += need.device;
  }
  return total;
}

}  // namespace plait::core
