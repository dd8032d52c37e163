#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "plait/export.h"
#include "plait/tensor.h"

namespace plait {

namespace core {
class Job;
struct RequestState;
}  // namespace core

/// The result of `Model::submit`, now or later. Any thread may use it, and copies refer to the same
/// request. Dropping it does not cancel the request.
class PLAIT_API Pending {
 public:
  /// Waits for the request and its callback. Returns the outputs in the model's order, or throws
  /// the request's error, or else what its callback threw.
  Tensors get() const;

  /// Whether `get` would now return or throw at once, after waiting at most `timeout` for that.
  bool wait_for(std::chrono::nanoseconds timeout) const;

  /// Asks the request to stop; it then fails with `ErrorCode::cancelled`. A running request stops
  /// before its next kernel, and one that has finished keeps its result.
  void cancel() const;

 private:
  friend class core::Job;
  explicit Pending(std::shared_ptr<core::Job> job) : job_(std::move(job)) {}

  std::shared_ptr<core::Job> job_;
};

/// A request that keeps its inputs and its callback from one run to the next. It runs once at a
/// time. Any thread may use it, and copies refer to the same request. It keeps its model alive.
class PLAIT_API Request {
 public:
  /// Sets an input for the runs started from now on. Throws if the model has no such input.
  void set_input(std::string_view name, Tensor tensor);

  /// Sets what is called at the end of each later run, as `SubmitOptions::on_done` is. It may read
  /// the outputs, and start the request again.
  void set_callback(std::function<void(Request&)> callback);

  /// Queues a run. Throws if the previous one has no result yet; all other errors arrive in `wait`.
  void start_async();

  /// Waits for the run, its callback and any run that the callback starts, then throws as
  /// `Pending::get` does.
  void wait() const;

  /// Whether `wait` would now return or throw at once, after waiting at most `timeout` for that.
  bool wait_for(std::chrono::nanoseconds timeout) const;

  /// As `Pending::cancel`, for the current run.
  void cancel() const;

  /// Waits as `wait` does, and returns an output. Later runs leave the tensor as it is.
  Tensor output(std::string_view name) const;

 private:
  friend class Model;
  explicit Request(std::shared_ptr<core::RequestState> state) : state_(std::move(state)) {}

  std::shared_ptr<core::RequestState> state_;
};

}  // namespace plait
