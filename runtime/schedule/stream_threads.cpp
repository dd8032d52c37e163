#include "runtime/schedule/stream_threads.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <thread>
#include <utility>

#include "base/counter.h"

namespace plait::core {
namespace {

// Longer than the gaps inside a request and between back-to-back requests, and short enough that an
// idle model uses no CPU.
constexpr std::chrono::microseconds kSpin{500};

constexpr int kCountBits = 50;
constexpr std::uint64_t kCountMask = (std::uint64_t{1} << kCountBits) - 1;

/// How many tasks of a loop the thread of that number could take.
std::int64_t tasks_for(int thread, std::uint64_t unclaimed) {
  return std::cmp_less(thread, unclaimed >> kCountBits)
             ? static_cast<std::int64_t>(unclaimed & kCountMask)
             : 0;
}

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

StreamThreads::StreamThreads(int threads)
    : pool_{sizeof(PlaitThreadPool), threads, this,
            [](void* self, std::int64_t count, Task task, void* arg) {
              static_cast<StreamThreads*>(self)->run(count, task, arg);
            }},
      width_(threads),
      is_present_(threads) {}

void StreamThreads::begin(Host& host, bool on_host) {
  host_ = &host;
  on_host_ = on_host;
  has_called_ = false;
  set_displaced(false);
}

void StreamThreads::enter(bool on_host) noexcept {
  if (std::exchange(on_host_, on_host) != on_host) {
    has_called_ = false;
    host_->want_core(on_host);
  }
  yield(false);
}

std::int32_t StreamThreads::yield(bool may_narrow) noexcept {
  if (displaced_.load(std::memory_order_relaxed)) host_->want_core(on_host_);
  return width_ = may_narrow && has_called_ ? 1 + allowed_ : pool_.threads;
}

void StreamThreads::run(std::int64_t count, Task task, void* arg) noexcept {
  if (const int outer = task_thread(); outer >= 0 || count <= 1 || width_ == 1) {
    const int thread = task_thread() = std::clamp(outer, 0, width_ - 1);
    for (std::int64_t index = 0; index < count; ++index) task(arg, index, thread);
    task_thread() = outer;
    return;
  }
  task_ = task;
  arg_ = arg;
  count_ = count;
  unfinished_ = count;
  // What an earlier group was allowed no longer holds.
  if (!std::exchange(has_called_, true)) host_->call_helpers();
  unclaimed_ = static_cast<std::uint64_t>(width_) << kCountBits | static_cast<std::uint64_t>(count);
  if (present_ < allowed_) host_->call_helpers();
  take_tasks(0);
  spin_until([this] { return unfinished_ == 0; }, std::nullopt);
}

void StreamThreads::take_tasks(int thread) {
  task_thread() = thread;
  std::int64_t finished = 0;
  for (std::uint64_t seen = unclaimed_; tasks_for(thread, seen) > 0 && thread <= allowed_;) {
    if (!unclaimed_.compare_exchange_weak(seen, seen - 1)) continue;
    task_(arg_, count_ - tasks_for(thread, seen), thread);
    ++finished;
    seen = unclaimed_;
  }
  task_thread() = -1;
  if (finished > 0) unfinished_ -= finished;
}

bool StreamThreads::has_task_for(int thread) const {
  return tasks_for(thread, unclaimed_) > 0 && thread <= allowed_;
}

void StreamThreads::help(int thread) {
  const auto has_news = [&] { return tasks_for(thread, unclaimed_) > 0 || thread > allowed_; };
  do {
    take_tasks(thread);
    // A plugin's task may have left another mode.
    fesetmode(FE_DFL_MODE);
  } while (thread <= allowed_ && spin_until(has_news, base::deadline_after(kSpin)));
}

void StreamThreads::allow(int helpers) {
  if (allowed_ != helpers) allowed_ = helpers;
}

int StreamThreads::fill_vacancy() {
  for (int thread = 1; thread <= allowed_; ++thread) {
    if (is_present_[thread]) continue;
    occupy(thread);
    return thread;
  }
  return 0;
}

void StreamThreads::occupy(int thread) {
  is_present_[thread] = true;
  ++present_;
}

void StreamThreads::vacate(int thread) {
  is_present_[thread] = false;
  --present_;
}

void StreamThreads::forget_helpers() {
  is_present_.assign(is_present_.size(), false);
  present_ = 0;
  allowed_ = 0;
}

}  // namespace plait::core
