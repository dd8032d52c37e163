#include "runtime/generate/cache.h"

#include <algorithm>
#include <limits>

#include "base/memory.h"

namespace plait::generate {
namespace {

constexpr std::int64_t kLeastRoom = 32;

std::size_t bytes_of(const CachePart& part, std::int64_t tokens) {
  return part.token_bytes() * static_cast<std::size_t>(tokens);
}

/// What all caches may have. The rest is for activations, their own passes' among them.
std::size_t room_for_caches(const core::Budget& budget) { return budget.room() / 4 * 3; }

}  // namespace

CacheLayout::CacheLayout(std::vector<CachePart> parts, std::shared_ptr<const core::Device> device)
    : parts_(std::move(parts)),
      device_(device->memory() == PLAIT_MEMORY_EITHER ? std::move(device) : nullptr),
      budget_(device_ ? core::Budget::of_device(device_->name()) : &core::Budget::host()) {
  for (const CachePart& part : parts_) token_bytes_ += part.token_bytes();
}

std::int64_t CacheLayout::tokens_in_budget(std::size_t own) const {
  if (budget_ == nullptr) return std::numeric_limits<std::int64_t>::max();
  const std::size_t room = room_for_caches(*budget_);
  const std::size_t others = budget_->used(base::Use::caches) - own;
  return static_cast<std::int64_t>((room - std::min(others, room)) / token_bytes_);
}

bool CacheLayout::is_awaited(std::int64_t tokens, bool is_starved) const {
  if (budget_ == nullptr) return false;
  if (!is_starved && budget_->starved_generators > 0) return true;
  const std::size_t awaited = budget_->awaited;
  const std::size_t caches =
      budget_->used(base::Use::caches) + token_bytes_ * static_cast<std::size_t>(tokens);
  return awaited > 0 && awaited + caches > budget_->room();
}

std::optional<Error> CacheLayout::refusal(std::int64_t tokens) const {
  if (budget_ == nullptr || std::cmp_less_equal(tokens, room_for_caches(*budget_) / token_bytes_))
    return std::nullopt;
  return Error(
      ErrorCode::out_of_memory,
      base::str("out of memory: a cache of ", tokens, " tokens needs ",
                token_bytes_ * static_cast<std::size_t>(tokens), " bytes, but the memory limit of ",
                budget_->limit(), " bytes leaves ", room_for_caches(*budget_),
                " for caches; PLAIT_MEMORY_LIMIT or --memory-limit sets it, in MiB"));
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
  if (!device_) return base::allocate_pages(bytes, base::Pages::sparse);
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
