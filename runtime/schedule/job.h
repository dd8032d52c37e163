#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>

#include "base/counter.h"
#include "plait/error.h"
#include "plait/request.h"
#include "runtime/execute/work.h"
#include "runtime/process/process.h"

namespace plait::core {

class ScheduledModel;

/// One run of one request. Whoever takes it out of the queue, or keeps it from going in, owns
/// `work` and must call `publish` and then `finish`. All else is for any thread.
class Job : public std::enable_shared_from_this<Job> {
 public:
  using Callback = std::function<void(const Pending&)>;

  Job(std::weak_ptr<ScheduledModel> model, Callback callback);

  Pending pending() { return Pending(shared_from_this()); }
  static const std::shared_ptr<Job>& of(const Pending& pending) { return pending.job_; }

  /// The result is in `work`, and is not changed again.
  void publish();
  /// Lets go of the inputs and calls the callback. Hold no lock and no stream.
  void finish();

  bool has_callback() const { return has_callback_; }
  bool has_result() const;
  bool has_finished() const;
  /// What the callback threw, once the job has finished.
  std::exception_ptr callback_error() const;
  /// Waits for the callback too, except in a callback, which could be waiting for itself.
  bool wait(base::Deadline deadline);
  /// After `wait`: the outputs, or throws the error.
  const Tensors& result() const;
  void cancel();
  /// Only sets the flag that a run looks at.
  void mark_cancelled() { __atomic_store_n(&work.cancelled, 1, __ATOMIC_RELAXED); }

  Work work;

 private:
  enum Phase : std::uint8_t { running, published, finished };

  void call_back();
  bool is_inherited() const;

  std::weak_ptr<ScheduledModel> model_;
  Callback callback_;
  const bool has_callback_;
  /// The job whose callback this thread calls after this one's.
  std::shared_ptr<Job> next_;
  std::exception_ptr callback_error_;
  std::uint32_t fork_depth_;
  base::Counter phase_;
};

using Jobs = std::span<const std::shared_ptr<Job>>;

inline constexpr std::size_t kLargestGroup = 256;

Need total_need(Jobs group);

}  // namespace plait::core
