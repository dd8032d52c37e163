#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/charge.h"

namespace plait::base {

/// The alignment of what `allocate` returns: a cache line.
inline constexpr std::size_t kAlignment = 64;

constexpr std::size_t align_up(std::size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Uninitialised memory that counts against the host's budget; never null, even for 0 bytes. Throws
/// a fault that states the size.
std::shared_ptr<std::byte> allocate(std::size_t bytes, Use use = Use::weights);

/// The product of `extents`. Throws if one is negative or the product is too large to address.
std::int64_t element_count(std::span<const std::int64_t> extents);

/// Huge pages are far quicker to fill, and on them the rows of a matrix neither miss the TLB nor
/// fall unevenly on the cache's sets.
enum class Pages : std::uint8_t {
  /// Uninitialised, and huge if it would fill one. The heap may keep it for the next block.
  heap,
  /// Zeros that return to the system when they are dropped, on huge pages where whole ones fit.
  mapped,
  /// As `mapped`, but on small pages, for memory of which little will be written to.
  sparse,
};

/// Address space of which only the touched pages take memory, so the caller charges for those.
/// Throws a fault that states the size.
std::shared_ptr<std::byte> allocate_pages(std::size_t bytes, Pages kind = Pages::heap);

/// `Pages::sparse` that can grow without a copy, and of which parts can be given back.
class SparseMemory {
 public:
  SparseMemory() = default;
  ~SparseMemory() { clear(); }
  SparseMemory(const SparseMemory&) = delete;
  SparseMemory& operator=(const SparseMemory&) = delete;

  std::byte* data() const { return data_; }
  /// To at least that size, perhaps at another address. Throws a fault that states the size.
  void grow(std::size_t bytes);
  /// The bytes may become zeros.
  void discard(std::size_t offset, std::size_t bytes);
  void clear();

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace plait::base
