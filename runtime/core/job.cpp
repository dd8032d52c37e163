#include "runtime/core/job.h"

#include <deque>

#include "runtime/core/process.h"
#include "runtime/core/scheduler.h"

namespace plait::core {
namespace {

using Backlog = std::deque<std::shared_ptr<Job>>;

/// While this thread is in a callback: the jobs whose callbacks it will call next.
Backlog*& backlog() {
  thread_local Backlog* jobs = nullptr;
  return jobs;
}

}  // namespace

int& CallbackScope::depth() {
  thread_local int depth = 0;
  return depth;
}

Job::Job(std::weak_ptr<Scheduler> scheduler, Callback callback)
    : scheduler_(std::move(scheduler)), callback_(std::move(callback)), fork_depth_(fork_depth()) {}

void Job::publish() { phase_.advance(); }

void Job::finish() {
  work.tensors.clear();
  if (!callback_) {
    phase_.advance();
    return;
  }
  // A callback that resubmits a request that fails at once would otherwise recurse without bound.
  if (backlog() != nullptr) {
    backlog()->push_back(shared_from_this());
    return;
  }
  const CallbackScope scope;
  Backlog jobs;
  backlog() = &jobs;
  call_back();
  for (; !jobs.empty(); jobs.pop_front()) jobs.front()->call_back();
  backlog() = nullptr;
}

void Job::call_back() {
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

bool Job::wait(Deadline deadline) {
  const bool in_callback = CallbackScope::active();
  if (in_callback && !has_result() && (!deadline || *deadline > std::chrono::steady_clock::now())) {
    // Every one of the model's threads may be in a callback like this one.
    if (const auto scheduler = scheduler_.lock()) scheduler->run_out_of_turn(*this);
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
  if (work.error) throw Error(*work.error);
  if (phase == finished && callback_error_) std::rethrow_exception(callback_error_);
  return work.outputs;
}

void Job::cancel() {
  if (has_result()) return;
  __atomic_store_n(&work.cancelled, 1, __ATOMIC_RELAXED);
  if (const auto scheduler = scheduler_.lock()) scheduler->withdraw(*this);
}

}  // namespace plait::core
