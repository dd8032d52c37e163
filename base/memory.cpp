#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "base/fault.h"

namespace plait::base {

namespace {

// Leaves room to multiply by an element's size and to add up many tensors without overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

constexpr std::size_t kHugePage = std::size_t{2} << 20;

}  // namespace

std::shared_ptr<std::byte> allocate(std::size_t bytes, Use use) {
  Charge charge(use, bytes);
  // The heap of each thread that compiles would keep what it frees, outside the budget.
  if (use == Use::weights && bytes >= kHugePage)
    return with_charge(std::move(charge), allocate_pages(bytes, Pages::mapped));
  constexpr std::align_val_t kAlign{kAlignment};
  void* memory = ::operator new(std::max<std::size_t>(bytes, 1), kAlign, std::nothrow);
  if (memory == nullptr)
    fail(Code::out_of_memory, "out of memory: cannot allocate ", bytes, " bytes");
  return {static_cast<std::byte*>(memory), [charge = std::move(charge)](std::byte* at) mutable {
            ::operator delete(at, kAlign);
            charge.force(0);
          }};
}

std::int64_t element_count(std::span<const std::int64_t> extents) {
  // The other axes of an empty tensor are bounded too, since kernels multiply them into strides.
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t extent : extents) {
    if (extent < 0) fail(Code::invalid_argument, "shape ", extents, " has a negative size");
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, extent, &product) || product > kMaxElements) {
      fail(Code::out_of_memory, "out of memory: shape ", extents, " has over 2^48 elements");
    }
  }
  return empty ? 0 : product;
}

std::shared_ptr<std::byte> allocate_pages(std::size_t bytes, Pages kind) {
  const std::size_t room = bytes + kHugePage;
  std::shared_ptr<std::byte> owner;
  std::size_t huge = bytes;
  if (kind == Pages::heap) {
    if (bytes < kHugePage) return allocate(bytes, Use::uncounted);
    owner = allocate(room, Use::uncounted);
  } else {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (kind == Pages::sparse ? MAP_NORESERVE : 0);
    void* address = ::mmap(nullptr, room, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (address == MAP_FAILED)
      fail(Code::out_of_memory, "out of memory: cannot allocate ", bytes, " bytes");
    owner = {static_cast<std::byte*>(address), [room](std::byte* at) { ::munmap(at, room); }};
    ::madvise(address, room, MADV_NOHUGEPAGE);
    huge = kind == Pages::sparse ? 0 : bytes / kHugePage * kHugePage;
  }
  std::byte* start = owner.get() + -reinterpret_cast<std::uintptr_t>(owner.get()) % kHugePage;
  // Only advice: where it is refused, the system chooses.
  ::madvise(start, huge, MADV_HUGEPAGE);
  return {owner, start};
}

void SparseMemory::grow(std::size_t bytes) {
  if (bytes <= size_) return;
  void* address = data_ != nullptr ? ::mremap(data_, size_, bytes, MREMAP_MAYMOVE)
                                   : ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED)
    fail(Code::out_of_memory, "out of memory: cannot allocate ", bytes, " bytes");
  ::madvise(address, bytes, MADV_NOHUGEPAGE);
  data_ = static_cast<std::byte*>(address);
  size_ = bytes;
}

void SparseMemory::discard(std::size_t offset, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  const std::size_t begin = (offset + page - 1) / page * page;
  const std::size_t end = (offset + bytes) / page * page;
  if (begin < end) ::madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

void SparseMemory::clear() {
  if (data_ != nullptr) ::munmap(data_, size_);
  data_ = nullptr;
  size_ = 0;
}

}  // namespace plait::base
