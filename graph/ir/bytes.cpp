#include "graph/ir/bytes.h"

#include <algorithm>
#include <new>

#include "graph/ir/fault.h"

namespace plait::ir {
namespace {

// Leaves room to multiply by an element's size and to add up many tensors without overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

}  // namespace

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  constexpr std::align_val_t kAlign{kAlignment};
  void* memory = ::operator new(std::max<std::size_t>(bytes, 1), kAlign, std::nothrow);
  if (memory == nullptr)
    fail(Code::out_of_memory, "out of memory: cannot allocate ", bytes, " bytes");
  return {static_cast<std::byte*>(memory), [](std::byte* at) { ::operator delete(at, kAlign); }};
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

}  // namespace plait::ir
