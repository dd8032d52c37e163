#include "base/pages.h"

#include <sys/mman.h>

#include "graph/ir/bytes.h"
#include "graph/ir/fault.h"

namespace plait::base {

std::shared_ptr<std::byte> allocate_pages(std::size_t bytes, Pages kind) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const std::size_t room = bytes + kHugePage;
  std::shared_ptr<std::byte> owner;
  std::size_t huge = bytes;
  if (kind == Pages::heap) {
    if (bytes < kHugePage) return ir::allocate(bytes);
    owner = ir::allocate(room);
  } else {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (kind == Pages::sparse ? MAP_NORESERVE : 0);
    void* address = ::mmap(nullptr, room, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (address == MAP_FAILED)
      ir::fail(ir::Code::out_of_memory, "out of memory: cannot allocate ", bytes, " bytes");
    owner = {static_cast<std::byte*>(address), [room](std::byte* at) { ::munmap(at, room); }};
    ::madvise(address, room, MADV_NOHUGEPAGE);
    huge = kind == Pages::sparse ? 0 : bytes / kHugePage * kHugePage;
  }
  std::byte* start = owner.get() + -reinterpret_cast<std::uintptr_t>(owner.get()) % kHugePage;
  // Only advice: where it is refused, the system chooses.
  ::madvise(start, huge, MADV_HUGEPAGE);
  return {owner, start};
}

}  // namespace plait::base
