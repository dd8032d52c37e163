#pragma once

#include <cstddef>
#include <memory>

#include "plait/tensor.h"

namespace plait::core {

/// A tensor that gains elements at its end, in time that is linear in their total size.
class Growing {
 public:
  void push(const Tensor& elements);
  /// All elements so far. Earlier results stay valid.
  Tensor as(DataType type, Shape shape) const;

  /// `front` with the rows of `back` after it. It is the last result, or the first time, any
  /// tensor.
  Tensor append(const Tensor& front, const Tensor& back);

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace plait::core
