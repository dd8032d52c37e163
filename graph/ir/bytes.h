#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/memory.h"
#include "graph/ir/dtype.h"

namespace plait::ir {

/// Shared, read-only memory: the elements of a constant, aligned at least for their type.
using Bytes = std::shared_ptr<const std::byte>;

using base::element_count;

inline std::size_t byte_count(DType dtype, std::span<const std::int64_t> extents) {
  return static_cast<std::size_t>(element_count(extents)) * size_of(dtype);
}

}  // namespace plait::ir
