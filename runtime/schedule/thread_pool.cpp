#include "runtime/schedule/thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

#include "base/fault.h"
#include "base/machine.h"
#include "runtime/process/process.h"

namespace plait::core {
namespace {

constexpr std::chrono::seconds kLongestIdle{10};

}  // namespace

void ThreadPool::start(Task task) {
  if (has_idle()) {
    idle_.back()->task = std::move(task);
    idle_.back()->wake.notify_one();
    idle_.pop_back();
    return;
  }
  idle_.reserve(size_ + 1);
  try {
    std::thread([this, cpus = cpus_, task = std::move(task)]() mutable {
      if (!cpus.empty()) base::allow_cpus(cpus);
      serve(std::move(task));
    }).detach();
  } catch (const std::system_error& error) {
    base::fail(base::Code::unavailable, "cannot start a thread: ", error.what());
  }
  ++size_;
}

void ThreadPool::ensure_a_thread() {
  if (size_ == 0) start([](Lock& /*lock*/) {});
}

void ThreadPool::serve(Task first) {
  const CallbackScope scope;
  const base::DefaultFloatMode mode;
  const std::uint32_t depth = fork_depth();
  pthread_setname_np(pthread_self(), "plait-pool");
  expect_exit_on_this_thread();
  renew_exit_handler();
  Lock lock(mutex_);
  Idle self{.task = std::move(first)};
  while (self.task) {
    std::exchange(self.task, nullptr)(lock);
    // A callback has forked, and this is the child.
    if (fork_depth() != depth) return;
    idle_.push_back(&self);
    on_idle_();
    const auto has_news = [&] { return self.task || kept_ == 0; };
    while (!self.wake.wait_for(lock, kLongestIdle, has_news) && size_ <= kept_) {
      self.wake.wait(lock, has_news);
    }
  }
  std::erase(idle_, &self);
  --size_;
}

void ThreadPool::keep(int threads) {
  kept_ = threads;
  if (threads > 0) return;
  for (Idle* idle : idle_) idle->wake.notify_one();
}

void ThreadPool::forget_threads() {
  idle_.clear();
  cpus_.clear();
  size_ = 0;
}

}  // namespace plait::core
