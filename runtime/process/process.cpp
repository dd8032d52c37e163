// The little that must be global, because forks and exits are.
#include "runtime/process/process.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "base/counter.h"
#include "base/fault.h"
#include "runtime/process/fork_wait.h"

namespace plait::core {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long an exit waits: for the requests of models that have been dropped, for work that cannot
// be cancelled, and for the user's code.
constexpr auto kDroppedModelsWait = 5s;
constexpr auto kRunningWorkWait = 10s;
constexpr auto kUserCodeWait = 1s;

/// A hold runs out by itself, since the fork may never come.
constexpr auto kForkHold = 250ms;

/// An exit handler cannot be removed, and each takes a little memory.
constexpr int kMostExitHandlers = 4096;

struct Process {
  /// A fork holds the first throughout, and the second only once it waits for nothing, so that an
  /// exit can end what it waits for.
  std::mutex fork_mutex;
  std::mutex mutex;
  int exit_handlers = 0;

  /// Null until the first model has been compiled.
  std::atomic<Pausable*> scheduler = nullptr;
  std::atomic<std::uint32_t> fork_depth = 0;
  /// How many threads are in a fork, in a `LoadScope`, and in a `BusyScope`.
  std::atomic<int> forks = 0;
  std::atomic<int> loads = 0;
  std::atomic<int> busy = 0;
  base::Counter fork_or_load_ended;
  std::atomic<Clock::time_point> held_until = Clock::time_point::min();

  std::atomic<int> exit_delays = 0;
  std::atomic<bool> exit_has_begun = false;
  std::atomic<bool> found_stuck_thread = false;
  std::atomic<Clock::time_point> yield_until = Clock::time_point::max();
};

/// Never destroyed: a model may be a static that dies later.
Process& process() {
  static Process* const kProcess = std::make_unique<Process>().release();
  return *kProcess;
}

/// The scopes that a thread is in.
struct Thread {
  int loads = 0;
  int streams = 0;
  int busy = 0;
  /// Its share of `Process::loads`: 0 or 1.
  int counted_loads = 0;
  bool exits = false;
};

Thread& thread() {
  thread_local Thread thread;
  return thread;
}

void tell_scheduler(void (Pausable::*event)()) {
  if (Pausable* scheduler = process().scheduler) (scheduler->*event)();
}

void wait_for_none(const std::atomic<int>& count) {
  base::Counter& ended = process().fork_or_load_ended;
  for (std::uint32_t seen = ended.get(); count > 0; seen = ended.get()) ended.wait_while(seen);
}

void end_loads(int count) {
  process().loads -= count;
  process().fork_or_load_ended.advance();
}

void before_fork() {
  ++process().forks;
  // A plugin may fork while it compiles.
  end_loads(thread().counted_loads);
  wait_for_none(process().loads);
  process().fork_mutex.lock();
  tell_scheduler(&Pausable::pause);
  process().mutex.lock();
  tell_scheduler(&Pausable::lock_for_fork);
  process().held_until = Clock::time_point::min();
}

void end_fork() {
  process().mutex.unlock();
  process().fork_mutex.unlock();
  process().loads += thread().counted_loads;
  --process().forks;
  process().fork_or_load_ended.advance();
}

void after_fork_in_parent() {
  tell_scheduler(&Pausable::resume);
  end_fork();
}

void after_fork_in_child() {
  ++process().fork_depth;
  process().forks = 1;
  process().loads = 0;
  process().busy = thread().busy;
  process().exit_delays = 0;
  process().exit_has_begun = thread().exits;
  tell_scheduler(&Pausable::resume_in_child);
  end_fork();
}

template <class Done>
bool poll(Clock::duration longest, const Done& done) {
  for (const auto deadline = Clock::now() + longest; !done(); std::this_thread::sleep_for(1ms)) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

bool ask_scheduler(bool (Pausable::*test)()) {
  Pausable* scheduler = process().scheduler;
  return scheduler == nullptr || (scheduler->*test)();
}

void stop_for_exit() {
  Process& all = process();
  if (all.exit_has_begun) return;
  if (!CallbackScope::active()) poll(kDroppedModelsWait, [&] { return all.exit_delays == 0; });
  thread().exits = true;
  all.exit_has_begun = true;
  tell_scheduler(&Pausable::cancel_for_exit);
  // A signal's handler may call `exit` in the middle of a kernel, whose stream then stays busy.
  const bool stopped = poll(thread().streams > 0 ? kUserCodeWait : kRunningWorkWait, [&] {
    return all.loads == thread().counted_loads && ask_scheduler(&Pausable::runs_nothing);
  });
  const bool quiet = poll(kUserCodeWait, [&] {
    return ask_scheduler(&Pausable::queues_nothing) && all.busy == thread().busy &&
           all.exit_delays == 0;
  });
  all.found_stuck_thread = !stopped || !quiet;
  all.yield_until = Clock::now() + kUserCodeWait;
}

/// Handlers run in reverse order, and a library adds one for each static when it first uses it,
/// which may be in a request that is running. But `exit` destroys its thread's own objects first.
struct ExitHook {
  ExitHook() = default;
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;
  ~ExitHook() { renew_exit_handler(); }
};

[[gnu::constructor]] void watch_process() {
  process();
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  expect_exit_on_this_thread();
}

}  // namespace

void watch_scheduler(Pausable& scheduler) { process().scheduler = &scheduler; }

std::uint32_t fork_depth() { return process().fork_depth; }

bool hold_for_fork() {
  process().held_until = Clock::now() + kForkHold;
  return process().loads == thread().counted_loads && ask_scheduler(&Pausable::runs_nothing);
}

base::Deadline fork_hold() {
  // The fork is waiting for this thread's load, which may run requests of its own.
  if (thread().loads > 0) return {};
  const Clock::time_point until = process().held_until;
  return until != Clock::time_point::min() && Clock::now() < until ? base::Deadline(until)
                                                                   : base::Deadline();
}

LoadScope::LoadScope() {
  if (thread().loads == 0 && thread().streams == 0) {
    expect_exit_on_this_thread();
    for (++process().loads; process().forks > 0 || fork_hold(); ++process().loads) {
      end_loads(1);
      std::this_thread::sleep_for(1ms);
      wait_for_none(process().forks);
    }
    if (exit_has_begun() && !is_exiting_thread()) {
      end_loads(1);
      yield_to_exit();
      base::fail(base::Code::cancelled, "the process is exiting");
    }
    thread().counted_loads = 1;
  }
  ++thread().loads;
}

LoadScope::~LoadScope() {
  if (--thread().loads > 0 || thread().streams > 0) return;
  end_loads(std::exchange(thread().counted_loads, 0));
  yield_to_exit();
}

StreamScope::StreamScope() { ++thread().streams; }

StreamScope::~StreamScope() { --thread().streams; }

bool StreamScope::active() { return thread().streams > 0; }

int& CallbackScope::depth() {
  thread_local int depth = 0;
  return depth;
}

BusyScope::BusyScope() {
  expect_exit_on_this_thread();
  ++thread().busy;
  ++process().busy;
}

BusyScope::~BusyScope() {
  --thread().busy;
  --process().busy;
}

bool exit_has_begun() { return process().exit_has_begun; }

bool is_exiting_thread() { return thread().exits; }

void expect_exit_on_this_thread() { thread_local const ExitHook kHook; }

void renew_exit_handler() {
  // The lock also keeps a fork from leaving the C library's own one held.
  const std::lock_guard lock(process().mutex);
  if (process().exit_handlers == kMostExitHandlers && ::syscall(SYS_gettid) != ::getpid()) return;
  process().exit_handlers = std::min(process().exit_handlers + 1, kMostExitHandlers);
  std::atexit(stop_for_exit);
}

void yield_to_exit() {
  if (!exit_has_begun() || is_exiting_thread() || CallbackScope::active() || thread().loads > 0)
    return;
  while (Clock::now() < process().yield_until.load()) std::this_thread::sleep_for(10ms);
}

bool may_join_threads() { return !CallbackScope::active() && !process().found_stuck_thread; }

ExitDelay::ExitDelay() : fork_depth_(fork_depth()) { ++process().exit_delays; }

ExitDelay::~ExitDelay() {
  if (fork_depth_ == fork_depth()) --process().exit_delays;
}

}  // namespace plait::core
