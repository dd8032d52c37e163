#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/memory.h"
#include "plait/tensor.h"
#include "runtime/generate/cache_layout.h"

namespace plait::generate {

using PageId = std::int32_t;

/// The memory of a generator's pages: for each part of the cache, one tensor with a row for each
/// token of each page. On the host, only rows that have been written take memory.
class PagePool {
 public:
  explicit PagePool(const CacheLayout& layout) : layout_(layout), parts_(layout.parts().size()) {}

  std::int64_t capacity() const { return capacity_; }
  /// What it has of a device's memory, which after a failed `grow` is more than its pages.
  std::size_t device_bytes() const;
  /// The pages keep their elements but may move, so no step may be in flight. On a device they move
  /// through the host, a part at a time.
  void grow(std::int64_t capacity);
  void clear();
  /// Gives the page's memory back, where a part of the pool can be.
  void discard(PageId page);
  void copy(PageId to, PageId from, std::int64_t tokens);

  /// [1, count, heads, head size].
  Tensor rows(std::size_t part, std::int64_t first, std::int64_t count) const;
  /// A copy of those rows of a pool on the host.
  Tensor gather(std::size_t part, std::span<const std::int32_t> rows) const;

 private:
  struct Part {
    base::SparseMemory on_host;
    std::unique_ptr<const core::DeviceBuffer> on_device;
    std::size_t device_bytes = 0;
  };

  std::size_t bytes_of(std::size_t part, std::int64_t rows) const;
  PlaitBuffer at(std::size_t part, std::int64_t row) const;
  void move_bytes(PlaitBuffer to, PlaitBuffer from, std::size_t bytes) const;

  const CacheLayout& layout_;
  std::vector<Part> parts_;
  std::int64_t capacity_ = 0;
};

}  // namespace plait::generate
