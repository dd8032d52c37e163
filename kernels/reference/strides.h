#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plait::reference {

using Extents = std::span<const std::int64_t>;
using Integers = std::vector<std::int64_t>;

/// The strides, in elements, of a row-major tensor.
Integers dense_strides(Extents extents);

/// The strides with which a row-major tensor is read when broadcast to `rank` axes.
Integers broadcast_strides(Extents extents, std::size_t rank);

/// Steps `index` to the next position in row-major order. After the last it is all zeros again, and
/// the result is false.
bool next_index(std::span<std::int64_t> index, Extents extents);

std::int64_t offset_of(Extents index, Extents strides);

/// Walks in row-major order over the innermost rows of a shape that is not empty, following several
/// tensors with strides of their own. Axes that all of them cross evenly are joined into one.
class Rows {
 public:
  Rows(Extents extents, const std::vector<Integers>& strides);

  std::int64_t length() const { return length_; }
  /// Where a tensor's part of this row starts, and the distance between its elements.
  std::int64_t start(std::size_t tensor) const { return offset_of(index_, strides_[tensor]); }
  std::int64_t step(std::size_t tensor) const { return strides_[tensor].back(); }

  /// Moves to the next row; false after the last.
  bool next() { return next_index(index_, extents_); }

 private:
  Integers extents_;
  Integers index_;
  std::vector<Integers> strides_;
  std::int64_t length_;
};

}  // namespace plait::reference
