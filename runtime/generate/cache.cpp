#include "runtime/generate/cache.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/fault.h"
#include "base/memory.h"

namespace plait::generate {
namespace {

constexpr std::int64_t kLeastRoom = 32;

std::size_t bytes_of(const CachePart& part, std::int64_t tokens) {
  return part.token_bytes() * static_cast<std::size_t>(tokens);
}

/// Not from the heap, which might keep the pages of a cache that has gone.
std::shared_ptr<std::byte> map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    base::fail(base::Code::out_of_memory, "out of memory: cannot reserve a cache of ", bytes,
               " bytes");
  }
  // Each part would take a whole huge page with its first token.
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* start) { munmap(start, bytes); }};
}

}  // namespace

CacheLayout::CacheLayout(std::vector<CachePart> parts, std::shared_ptr<const core::Device> device)
    : parts_(std::move(parts)),
      device_(device->memory() == PLAIT_MEMORY_EITHER ? std::move(device) : nullptr) {
  for (const CachePart& part : parts_) token_bytes_ += part.token_bytes();
}

std::int64_t CacheLayout::footprint(const Cache& cache, std::int64_t length) const {
  if (!device_) return length;
  // Halved from the top, so that the last move doubles the room too.
  std::int64_t room = cache.capacity;
  while (room / 2 >= std::max(length, kLeastRoom)) room /= 2;
  return room;
}

Cache CacheLayout::with_room(const Cache& cache, std::int64_t length) const {
  if (length <= cache.room) return cache;
  const std::int64_t room = device_ ? footprint(cache, length) : cache.capacity;
  std::size_t bytes = 0;
  for (const CachePart& part : parts_) bytes += base::align_up(bytes_of(part, room));
  return {cache.capacity, cache.length, room, allocate(bytes)};
}

std::shared_ptr<std::byte> CacheLayout::allocate(std::size_t bytes) const {
  if (!device_) return map_pages(bytes);
  const auto memory = std::make_shared<const core::DeviceBuffer>(device_, bytes);
  return {memory, static_cast<std::byte*>(memory->get().handle) + memory->get().offset};
}

std::vector<Tensor> CacheLayout::views(const Cache& cache, std::int64_t length) const {
  std::vector<Tensor> views;
  views.reserve(parts_.size());
  const std::byte* start = cache.memory.get();
  for (const CachePart& part : parts_) {
    const auto type = static_cast<DataType>(part.dtype);
    const Shape shape{1, length, part.heads, part.head_size};
    const std::size_t bytes = bytes_of(part, length);
    views.push_back(device_ ? Tensor::wrap_device(device_->name(), type, shape, start, bytes)
                            : Tensor::wrap(type, shape, start, bytes));
    start += base::align_up(bytes_of(part, cache.room));
  }
  return views;
}

}  // namespace plait::generate
