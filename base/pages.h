#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace plait::base {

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

/// Memory of which only the pages that are touched count. Throws a fault that states the size.
std::shared_ptr<std::byte> allocate_pages(std::size_t bytes, Pages kind = Pages::heap);

}  // namespace plait::base
