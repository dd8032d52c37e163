#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "graph/ir/dtype.h"

namespace plait::ir {

/// Shared, read-only memory: the elements of a constant, aligned at least for their type.
using Bytes = std::shared_ptr<const std::byte>;

/// The alignment of what `allocate` returns: a cache line.
inline constexpr std::size_t kAlignment = 64;

constexpr std::size_t align_up(std::size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Uninitialised memory; never null, even for 0 bytes. Throws a fault that states the size.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// The same, on huge pages where it would fill one: the rows of a matrix then neither miss the TLB
/// nor fall unevenly on the cache's sets. Only the pages that are touched take memory.
std::shared_ptr<std::byte> allocate_pages(std::size_t bytes);

/// The product of `extents`. Throws if one is negative or the product is too large to address.
std::int64_t element_count(std::span<const std::int64_t> extents);

inline std::size_t byte_count(DType dtype, std::span<const std::int64_t> extents) {
  return static_cast<std::size_t>(element_count(extents)) * size_of(dtype);
}

}  // namespace plait::ir
