#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <stdexcept>

#include "plait/plugin.h"

namespace plait::sdk {

/// The threads that the host lends to one stream.
class ThreadPool {
 public:
  /// Without a pool, everything runs on the caller.
  explicit ThreadPool(const PlaitThreadPool* pool = nullptr) : pool_(pool) {}

  int size() const { return pool_ != nullptr ? pool_->threads : 1; }

  /// Throws once every request that the kernel runs for has been cancelled. Tasks may call it.
  void check_cancelled() const {
    if (pool_ != nullptr && PLAIT_HAS(PlaitThreadPool, pool_, cancelled) &&
        pool_->cancelled != nullptr && pool_->cancelled(pool_->context) != 0) {
      throw std::runtime_error("the request was cancelled");
    }
  }

  /// Calls `task(index, thread)` for each index below `count`, under the rules of
  /// `PlaitThreadPool::run`. Idle threads take the next index, so uneven tasks balance. If a task
  /// throws, no more start, and its exception is thrown here once the others have returned. Each
  /// starts with `check_cancelled`.
  template <class Task>
  void for_each(std::int64_t count, const Task& task) const {
    const auto checked = [&](std::int64_t index, int thread) {
      check_cancelled();
      task(index, thread);
    };
    if (size() == 1) {
      for (std::int64_t index = 0; index < count; ++index) checked(index, 0);
      return;
    }
    struct Loop {
      decltype(&checked) task;
      std::atomic_flag failed;
      std::exception_ptr error;
    } loop{&checked, {}, {}};
    const auto call = [](void* arg, std::int64_t index, std::int32_t thread) noexcept {
      auto& self = *static_cast<Loop*>(arg);
      if (self.failed.test(std::memory_order_relaxed)) return;
      try {
        (*self.task)(index, static_cast<int>(thread));
      } catch (...) {
        if (!self.failed.test_and_set()) self.error = std::current_exception();
      }
    };
    pool_->run(pool_->context, count, call, &loop);
    if (loop.error) std::rethrow_exception(loop.error);
  }

  /// Null without a pool.
  const PlaitThreadPool* get() const { return pool_; }

 private:
  const PlaitThreadPool* pool_;
};

}  // namespace plait::sdk
