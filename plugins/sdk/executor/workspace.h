#pragma once

#include <cstddef>
#include <memory>
#include <typeindex>
#include <unordered_map>

#include "base/charge.h"
#include "plugins/sdk/include/plait/sdk/thread_pool.h"

namespace plait::sdk {

class DeviceMemory;
class Queue;

/// Uninitialised memory, aligned to a cache line, that is reused from one request to the next.
class Arena {
 public:
  /// In the device's memory, or without one in the host's.
  explicit Arena(DeviceMemory* device = nullptr);

  /// At least `bytes` bytes; what was in them before may be lost.
  std::byte* reserve(std::size_t bytes);

  /// Frees the memory if it is large and far more than was asked for since the last call, so that
  /// one huge request does not set the footprint for good.
  void trim();
  void release();

 private:
  DeviceMemory* device_;
  base::Charge charge_;
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
  std::size_t recent_peak_ = 0;
};

/// What one stream owns and lends to the kernel that is running. Only the stream's thread may call
/// it: get what tasks need before starting them.
class Workspace {
 public:
  explicit Workspace(ThreadPool threads = ThreadPool()) : threads_(threads) {}

  const ThreadPool& threads() const { return threads_; }

  /// Null unless the device has its own memory.
  Queue* queue() const { return queue_.get(); }
  void set_queue(std::shared_ptr<Queue> queue) { queue_ = std::move(queue); }

  /// Host memory for `count` elements, valid until the next call or the end of `run`.
  template <class T = std::byte>
  T* scratch(std::size_t count) {
    return reinterpret_cast<T*>(scratch_.reserve(count * sizeof(T)));
  }

  /// This stream's own `T` for `owner`, usually the kernel: a vendor library's handles, or a
  /// bounded cache of them. It is made on first use. No result may depend on what earlier requests
  /// left in it.
  template <class T>
  T& handles(const void* owner) {
    std::shared_ptr<void>& slot = handles_[typeid(T)][owner];
    if (!slot) slot = std::make_shared<T>();
    return *static_cast<T*>(slot.get());
  }

  /// Called between groups.
  void trim() { scratch_.trim(); }
  void release() { scratch_.release(); }

 private:
  ThreadPool threads_;
  std::shared_ptr<Queue> queue_;
  Arena scratch_;
  std::unordered_map<std::type_index, std::unordered_map<const void*, std::shared_ptr<void>>>
      handles_;
};

}  // namespace plait::sdk
