#pragma once

#include <cstdint>

#include "base/fault.h"

namespace plait::cpu {

[[noreturn]] inline void reject_index(std::int64_t index, std::int64_t size) {
  base::fail(
      base::Code::invalid_argument, "index ", index, " is out of range: ",
      size == 0 ? "the axis is empty" : base::str("the valid range is ", -size, " to ", size - 1));
}

/// Indices, of i32 if `narrow` and else of i64, into an axis of `size` elements.
struct Indices {
  /// The position from the start of the axis.
  std::int64_t operator[](std::int64_t i) const {
    const std::int64_t index = narrow ? static_cast<const std::int32_t*>(data)[i]
                                      : static_cast<const std::int64_t*>(data)[i];
    if (index < -size || index >= size) reject_index(index, size);
    return index < 0 ? index + size : index;
  }

  /// Finds the first bad one, whatever the order in which threads would meet them.
  void check(std::int64_t count) const {
    for (std::int64_t i = 0; i < count; ++i) (*this)[i];
  }

  const void* data;
  bool narrow;
  std::int64_t size;
};

}  // namespace plait::cpu
