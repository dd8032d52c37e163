// The little that must be global, because forks and exits are.
#include "runtime/core/process.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "runtime/core/counter.h"
#include "runtime/core/job.h"
#include "runtime/core/scheduler.h"

namespace plait::core {
namespace {

struct Process {
  std::mutex mutex;
  std::vector<Scheduler*> schedulers;
  std::atomic<std::uint32_t> fork_depth = 0;
  std::atomic<int> exit_delays = 0;
  Counter delays_ended;
};

/// Never destroyed: a model may be a static that dies later.
Process& process() {
  static Process* const kProcess = std::make_unique<Process>().release();
  return *kProcess;
}

void before_fork() {
  process().mutex.lock();
  for (Scheduler* scheduler : process().schedulers) scheduler->pause();
}

void after_fork_in_parent() {
  for (Scheduler* scheduler : process().schedulers) scheduler->resume();
  process().mutex.unlock();
}

void after_fork_in_child() {
  ++process().fork_depth;
  process().exit_delays = 0;
  for (Scheduler* scheduler : process().schedulers) scheduler->resume_in_child();
  process().mutex.unlock();
}

void wait_for_delays() {
  while (!CallbackScope::active()) {
    const std::uint32_t ended = process().delays_ended.get();
    if (process().exit_delays == 0) return;
    process().delays_ended.wait_while(ended);
  }
}

}  // namespace

ForkWatch::ForkWatch(Scheduler& scheduler) : scheduler_(scheduler) {
  [[maybe_unused]] static const int kOnce =
      pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  const std::lock_guard lock(process().mutex);
  process().schedulers.push_back(&scheduler);
}

ForkWatch::~ForkWatch() {
  const std::lock_guard lock(process().mutex);
  std::erase(process().schedulers, &scheduler_);
}

std::uint32_t fork_depth() { return process().fork_depth; }

ExitDelay::ExitDelay() : fork_depth_(fork_depth()) {
  // Registered this late so that it runs before the destructors of the statics that kernels use.
  [[maybe_unused]] static const int kOnce = std::atexit(wait_for_delays);
  ++process().exit_delays;
}

ExitDelay::~ExitDelay() {
  if (fork_depth_ != fork_depth()) return;
  --process().exit_delays;
  process().delays_ended.advance();
}

}  // namespace plait::core
