#include "graph/onnx/pages.h"

#include <sys/mman.h>

#include "graph/ir/fault.h"

namespace plait::onnx {

std::shared_ptr<std::byte> zero_pages(std::size_t bytes, PageSize size) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const std::size_t mapped = bytes + kHugePage;
  // Small pages are for memory of which little will be written to.
  const int reserve = size == PageSize::small ? MAP_NORESERVE : 0;
  void* address =
      ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | reserve, -1, 0);
  if (address == MAP_FAILED)
    ir::fail(ir::Code::out_of_memory, "out of memory: cannot allocate ", bytes, " bytes");
  std::byte* start =
      static_cast<std::byte*>(address) + -reinterpret_cast<std::uintptr_t>(address) % kHugePage;
  // Only advice: where it is refused, the system chooses.
  ::madvise(address, mapped, MADV_NOHUGEPAGE);
  if (size == PageSize::huge) ::madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {start, [address, mapped](std::byte*) { ::munmap(address, mapped); }};
}

}  // namespace plait::onnx
