#include "runtime/execute/growing_tensor.h"

#include <algorithm>

#include "base/memory.h"

namespace plait::core {

Tensor Growing::append(const Tensor& front, const Tensor& back) {
  const auto copy = [&](const Tensor& from, std::size_t offset) {
    std::copy_n(static_cast<const std::byte*>(from.data()), from.byte_size(),
                memory_.get() + offset);
  };
  const std::size_t bytes = front.byte_size() + back.byte_size();
  if (memory_ == nullptr || bytes > capacity_) {
    memory_ = base::allocate(2 * bytes);
    capacity_ = 2 * bytes;
    copy(front, 0);
  }
  copy(back, front.byte_size());
  Shape shape = front.shape();
  shape[0] += back.shape()[0];
  return Tensor::wrap(front.type(), std::move(shape), memory_.get(), bytes, memory_);
}

}  // namespace plait::core
