#include "runtime/execute/growing_tensor.h"

#include <algorithm>

#include "base/memory.h"

namespace plait::core {

void Growing::push(const Tensor& elements) {
  const std::size_t bytes = size_ + elements.byte_size();
  if (memory_ == nullptr || bytes > capacity_) {
    const std::size_t capacity = bytes + bytes / 2;
    std::shared_ptr<std::byte> larger = base::allocate(capacity, base::Use::requests);
    std::copy_n(memory_.get(), size_, larger.get());
    memory_ = std::move(larger);
    capacity_ = capacity;
  }
  std::copy_n(static_cast<const std::byte*>(elements.data()), elements.byte_size(),
              memory_.get() + size_);
  size_ = bytes;
}

Tensor Growing::as(DataType type, Shape shape) const {
  return Tensor::wrap(type, std::move(shape), memory_.get(), size_, memory_);
}

Tensor Growing::append(const Tensor& front, const Tensor& back) {
  if (memory_ == nullptr) push(front);
  push(back);
  Shape shape = front.shape();
  shape[0] += back.shape()[0];
  return as(front.type(), std::move(shape));
}

}  // namespace plait::core
