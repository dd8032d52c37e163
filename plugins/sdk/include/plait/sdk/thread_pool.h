#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

#include "plait/plugin.h"

namespace plait::sdk {

/// The threads that the host lends to one stream.
class ThreadPool {
 public:
  /// Without a pool, everything runs on the caller.
  explicit ThreadPool(const PlaitThreadPool* pool = nullptr) : pool_(pool) {}

  int size() const { return pool_ != nullptr ? pool_->threads : 1; }

  /// Calls `task(index, thread)` for each index below `count`, under the rules of
  /// `PlaitThreadPool::run`. Idle threads take the next index, so uneven tasks balance. If tasks
  /// throw, one of the exceptions is thrown here once all have returned.
  template <class Task>
  void for_each(std::int64_t count, const Task& task) const {
    if (size() == 1) {
      for (std::int64_t index = 0; index < count; ++index) task(index, 0);
      return;
    }
    struct Loop {
      const Task* task;
      std::atomic_flag failed;
      std::exception_ptr error;
    } loop{&task, {}, {}};
    const auto call = [](void* arg, std::int64_t index, std::int32_t thread) noexcept {
      auto& self = *static_cast<Loop*>(arg);
      try {
        (*self.task)(index, static_cast<int>(thread));
      } catch (...) {
        if (!self.failed.test_and_set()) self.error = std::current_exception();
      }
    };
    pool_->run(pool_->context, count, call, &loop);
    if (loop.error) std::rethrow_exception(loop.error);
  }

 private:
  const PlaitThreadPool* pool_;
};

}  // namespace plait::sdk
