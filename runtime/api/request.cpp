#include "plait/request.h"

#include <mutex>
#include <utility>

#include "runtime/api/compiled_model.h"
#include "runtime/schedule/scheduler.h"

namespace plait {
namespace core {

struct RequestState {
  /// Forgets the earlier runs that have finished. Hold the lock.
  void prune() {
    std::erase_if(earlier, [this](const std::shared_ptr<Job>& run) {
      if (!run->has_finished()) return false;
      if (!earlier_error) earlier_error = run->callback_error();
      return true;
    });
  }

  /// The last run, once it and every callback have ended; null at the deadline.
  std::shared_ptr<Job> settle(base::Deadline deadline) {
    std::unique_lock lock(mutex);
    if (!job) throw Error(ErrorCode::invalid_argument, "the request has not been started");
    while (true) {
      prune();
      const bool last = earlier.empty() || CallbackScope::active();
      std::shared_ptr<Job> awaited = last ? job : earlier[0];
      lock.unlock();
      if (!awaited->wait(deadline)) return nullptr;
      lock.lock();
      if (awaited == job) return awaited;
    }
  }

  std::shared_ptr<ScheduledModel> model;
  std::mutex mutex;
  Tensors inputs;
  Tensors buffers;
  int priority = 0;
  std::shared_ptr<const std::function<void(Request&)>> callback;
  std::shared_ptr<Job> job;
  /// Runs whose callbacks had not returned when the next began, and the first thing that one threw.
  std::vector<std::shared_ptr<Job>> earlier;
  std::exception_ptr earlier_error;
};

}  // namespace core

Request Model::create_request() const {
  auto state = std::make_shared<core::RequestState>();
  state->model = model_->scheduled();
  return {std::move(state), model_, nullptr};
}

void Request::set_input(std::string_view name, Tensor tensor) {
  core::translating([&] { state_->model->signature().check_input_name(name); });
  const std::lock_guard lock(state_->mutex);
  state_->inputs.set(name, std::move(tensor));
}

void Request::set_buffer(std::string_view output, Tensor buffer) {
  core::translating([&] { return state_->model->signature().output_index(output); });
  const std::lock_guard lock(state_->mutex);
  state_->buffers.set(output, std::move(buffer));
}

void Request::set_priority(int priority) {
  const std::lock_guard lock(state_->mutex);
  state_->priority = priority;
}

void Request::set_callback(std::function<void(Request&)> callback) {
  // Shared, so that a callback with state keeps it from run to run.
  std::shared_ptr<const std::function<void(Request&)>> shared;
  if (callback) shared = std::make_shared<const std::function<void(Request&)>>(std::move(callback));
  const std::lock_guard lock(state_->mutex);
  state_->callback.swap(shared);
}

void Request::start_async() {
  // A copy, because a callback may drop this request before the call returns.
  const Request self = *this;
  core::RequestState& state = *self.state_;
  core::Scheduler& scheduler = core::Scheduler::instance();
  if (!model_ && scheduler.is_closed(*state.model))
    throw Error(ErrorCode::cancelled, "the model has been dropped");
  std::unique_lock lock(state.mutex);
  if (state.job && !state.job->has_result()) {
    throw Error(ErrorCode::invalid_argument,
                "the request is still running: wait for it, or create another");
  }
  core::Job::Callback on_done;
  if (state.callback) {
    on_done = [state = state_, callback = state.callback](const Pending& pending) {
      Request request(state, nullptr, core::Job::of(pending));
      (*callback)(request);
    };
  }
  const std::shared_ptr<core::Job> job =
      state.model->prepare(state.inputs, state.buffers, std::move(on_done));
  job->work.priority = state.priority;
  state.prune();
  if (state.job && state.job->has_callback() && !state.job->has_finished())
    state.earlier.push_back(state.job);
  state.job = job;
  if (run_) run_ = job;
  const bool queued = scheduler.enqueue(*state.model, {&job, 1}, true);
  lock.unlock();
  scheduler.follow_up(*state.model, *job, queued);
}

std::shared_ptr<core::Job> Request::finished_run() const {
  if (run_) {
    run_->wait(std::nullopt);
    return run_;
  }
  std::shared_ptr<core::Job> run = state_->settle(std::nullopt);
  const std::lock_guard lock(state_->mutex);
  if (state_->earlier_error) std::rethrow_exception(std::exchange(state_->earlier_error, nullptr));
  return run;
}

void Request::wait() const { finished_run()->result(); }

bool Request::wait_for(std::chrono::nanoseconds timeout) const {
  const base::Deadline deadline = base::deadline_after(timeout);
  return run_ ? run_->wait(deadline) : state_->settle(deadline) != nullptr;
}

void Request::cancel() const {
  std::unique_lock lock(state_->mutex);
  const std::shared_ptr<core::Job> job = state_->job;
  lock.unlock();
  if (job) job->cancel();
}

Tensor Request::output(std::string_view name) const { return finished_run()->result()[name]; }

}  // namespace plait
