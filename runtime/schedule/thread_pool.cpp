#include "runtime/schedule/thread_pool.h"

#include <cfenv>
#include <chrono>

#include "runtime/process/process.h"

namespace plait::core {
namespace {

// Longer than the gaps inside a request and between back-to-back requests, and short enough that an
// idle model uses no CPU.
constexpr std::chrono::microseconds kSpin{500};

/// The number of the thread while it is inside a task, else -1.
int& task_thread() {
  thread_local int thread = -1;
  return thread;
}

/// Spins until `done` or the deadline, giving the core away now and then in case it is shared.
template <class Done>
bool spin_until(const Done& done, base::Deadline deadline) {
  constexpr int kSpinsPerYield = 512;
  while (true) {
    for (int i = 0; i < kSpinsPerYield; ++i) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    if (deadline && std::chrono::steady_clock::now() > *deadline) return false;
    std::this_thread::yield();
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads)
    : pool_{sizeof(PlaitThreadPool), threads, this,
            [](void* self, std::int64_t count, Task task, void* arg) {
              static_cast<ThreadPool*>(self)->run(count, task, arg);
            }} {}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  bell_.advance();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::forget_threads() {
  forget_in_child(helpers_);
  started_ = false;
}

void ThreadPool::start_helpers() {
  started_ = true;
  try {
    for (int thread = 1; thread < pool_.threads; ++thread) {
      helpers_.emplace_back([this, thread] { help(thread); });
    }
  } catch (const std::exception&) {
    return;  // The system has no more threads to give; loops run on those there are.
  }
}

void ThreadPool::run(std::int64_t count, Task task, void* arg) noexcept {
  if (const int outer = task_thread(); outer >= 0 || count <= 1 || pool_.threads == 1) {
    const int thread = task_thread() = std::max(outer, 0);
    for (std::int64_t index = 0; index < count; ++index) task(arg, index, thread);
    task_thread() = outer;
    return;
  }
  if (!started_) start_helpers();
  task_ = task;
  arg_ = arg;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  bell_.advance();
  take_tasks(0);
  spin_until([this] { return unfinished_ == 0; }, std::nullopt);
}

void ThreadPool::take_tasks(int thread) {
  task_thread() = thread;
  std::int64_t finished = 0;
  for (std::int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    task_(arg_, count_ - left, thread);
    ++finished;
    left = unclaimed_;
  }
  task_thread() = -1;
  if (finished > 0) unfinished_ -= finished;
}

void ThreadPool::help(int thread) {
  while (!stopping_) {
    take_tasks(thread);
    // A plugin's task may have left another mode.
    fesetmode(FE_DFL_MODE);
    if (spin_until([this] { return has_news(); }, base::deadline_after(kSpin))) continue;
    const std::uint32_t rung = bell_.get();
    if (!has_news()) bell_.wait_while(rung);
  }
}

}  // namespace plait::core
