#include "runtime/server/workers/worker.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/machine.h"
#include "graph/onnx/files/snapshot.h"
#include "runtime/server/models/local_executor.h"
#include "runtime/server/timer_queue.h"
#include "runtime/server/workers/affinity.h"
#include "runtime/server/workers/channel.h"
#include "runtime/server/workers/payloads.h"

namespace plait::server {
namespace {

class Worker {
 public:
  explicit Worker(const Options& options)
      : most_backlog_(options.max_request_size), executor_(make_local_executor(options)) {}

  [[noreturn]] void serve() {
    while (const auto message = channel_.receive()) {
      const auto& [frame, payload] = *message;
      try {
        handle(frame, payload);
      } catch (...) {
        answer(frame, current_failure());
      }
    }
    // A worker holds nothing that should outlast its parent.
    _exit(0);
  }

 private:
  void handle(const Frame& frame, const std::string& payload) {
    switch (frame.kind) {
      case Frame::ping:
        if (frame.model > 0) executor_->limit_memory(frame.model);
        return channel_.send(frame, encode(report()));
      case Frame::load:
        return loads_.post([this, frame, payload, snapshot = channel_.take_file()] {
          load(frame, payload, *snapshot);
        });
      case Frame::unload:
        return loads_.post([this, frame] {
          const std::lock_guard lock(mutex_);
          models_.erase(frame.model);
        });
      case Frame::infer: return infer(frame, payload);
      case Frame::cancel: return cancel(frame.id);
      case Frame::part:
      case Frame::run: return;
    }
  }

  void load(const Frame& frame, const std::string& payload, const base::Descriptor& snapshot) try {
    ModelSpec spec = decode_spec(payload);
    spec.path = onnx::snapshot_path(snapshot.number());
    const std::shared_ptr<Runnable> model = executor_->load(spec);
    const std::lock_guard lock(mutex_);
    models_[frame.model] = model;
    channel_.send(frame, encode(model->ports()));
  } catch (...) {
    answer(frame, current_failure());
  }

  void infer(const Frame& frame, const std::string& payload) {
    const Tensors inputs = decode_tensors(payload);
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Runnable> model = models_.at(frame.model);
    running_[frame.id];
    lock.unlock();
    Runnable::Cancel cancel =
        model->submit(inputs, frame.priority,
                      [this, frame, model](const Outcome& outcome) { finish(frame, outcome); });
    lock.lock();
    if (running_.contains(frame.id)) running_[frame.id] = std::move(cancel);
  }

  void finish(Frame frame, const Outcome& outcome) {
    frame.group_size = outcome.timing.group_size;
    frame.queued_ns = outcome.timing.queued.count();
    frame.running_ns = outcome.timing.running.count();
    // A callback keeps its stream, so the model computes no faster than the server takes its
    // outputs.
    if (!outcome.failure) channel_.wait_for_backlog(most_backlog_);
    try {
      outcome.failure ? answer(frame, *outcome.failure)
                      : channel_.send(frame, encode(outcome.outputs));
    } catch (...) {
      answer(frame, current_failure());
    }
    const std::lock_guard lock(mutex_);
    running_.erase(frame.id);
  }

  void cancel(std::uint64_t id) {
    std::unique_lock lock(mutex_);
    const Runnable::Cancel cancel = running_.contains(id) ? running_[id] : nullptr;
    lock.unlock();
    if (cancel) cancel();
  }

  void answer(Frame frame, const Failure& failure) {
    frame.status = static_cast<std::int32_t>(failure.status());
    channel_.send(frame, Body(failure.what()));
  }

  WorkerReport report() {
    WorkerReport result{.memory = core::memory_use()};
    const std::lock_guard lock(mutex_);
    for (const auto& [id, model] : models_) result.depths[id] = model->queued();
    return result;
  }

  const std::size_t most_backlog_;
  Channel channel_{kWorkerSocket};
  const std::unique_ptr<Executor> executor_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<Runnable>> models_;
  std::map<std::uint64_t, Runnable::Cancel> running_;
  TimerQueue loads_;
};

}  // namespace

void run_worker(Options options) {
  // The end of the socket says the same, but not to a worker that is stuck.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC) != 0 || *options.worker >= options.workers) {
    throw WrongUsage("--as-worker is for the processes that --workers starts");
  }
  // Counted before this process keeps to its share, so that a cgroup's quota is divided too.
  const int usable = base::usable_cores(base::allowed_cpus());
  const int own = keep_to_share_of_cores(*options.worker, options.workers);
  if (options.compile.threads == 0) {
    const int share = (usable + options.workers - 1) / options.workers;
    options.compile.threads = std::min(share, own) * options.workers;
  }
  Worker(options).serve();
}

}  // namespace plait::server
