#include "plait/request.h"

#include <mutex>

#include "runtime/core/compile.h"
#include "runtime/core/scheduler.h"

namespace plait {
namespace core {

struct RequestState {
  std::shared_ptr<Job> current() {
    const std::lock_guard lock(mutex);
    return job;
  }

  /// The last run, once it has ended and its callback has started no other; null at the deadline.
  std::shared_ptr<Job> settle(Deadline deadline) {
    std::shared_ptr<Job> last = current();
    if (!last) throw Error(ErrorCode::invalid_argument, "the request has not been started");
    while (last->wait(deadline)) {
      std::shared_ptr<Job> next = current();
      if (next == last) return last;
      last = std::move(next);
    }
    return nullptr;
  }

  std::shared_ptr<CompiledModel> model;
  std::mutex mutex;
  Tensors inputs;
  std::shared_ptr<const std::function<void(Request&)>> callback;
  std::shared_ptr<Job> job;
};

}  // namespace core

Request Model::create_request() const {
  auto state = std::make_shared<core::RequestState>();
  state->model = model_;
  return Request(std::move(state));
}

void Request::set_input(std::string_view name, Tensor tensor) {
  core::translating(
      [&] { return state_->model->scheduler()->program().signature.input_index(name); });
  const std::lock_guard lock(state_->mutex);
  state_->inputs.set(name, std::move(tensor));
}

void Request::set_callback(std::function<void(Request&)> callback) {
  // Shared, so that a callback with state keeps it from run to run.
  std::shared_ptr<const std::function<void(Request&)>> shared;
  if (callback) shared = std::make_shared<const std::function<void(Request&)>>(std::move(callback));
  const std::lock_guard lock(state_->mutex);
  state_->callback.swap(shared);
}

void Request::start_async() {
  const std::shared_ptr<core::Scheduler> scheduler = state_->model->scheduler();
  std::unique_lock lock(state_->mutex);
  if (state_->job && !state_->job->has_result()) {
    throw Error(ErrorCode::invalid_argument,
                "the request is still running: wait for it, or create another");
  }
  core::Job::Callback on_done;
  if (state_->callback) {
    on_done = [state = state_, callback = state_->callback](const Pending& /*pending*/) {
      Request request(state);
      (*callback)(request);
    };
  }
  const std::shared_ptr<core::Job> job = scheduler->prepare(state_->inputs, std::move(on_done));
  state_->job = job;
  lock.unlock();
  scheduler->submit(job, true);
}

void Request::wait() const { state_->settle(std::nullopt)->result(); }

bool Request::wait_for(std::chrono::nanoseconds timeout) const {
  return state_->settle(core::deadline_after(timeout)) != nullptr;
}

void Request::cancel() const {
  if (const auto job = state_->current()) job->cancel();
}

Tensor Request::output(std::string_view name) const {
  return state_->settle(std::nullopt)->result()[name];
}

}  // namespace plait
