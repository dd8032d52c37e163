#include "runtime/generate/cache_layout.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fault.h"

namespace plait::generate {
namespace {

/// What all caches may have. The rest is for activations, their own passes' among them.
std::size_t room_for_caches(const core::Budget& budget) { return budget.room() / 4 * 3; }

}  // namespace

CacheLayout::CacheLayout(std::vector<CachePart> parts, std::shared_ptr<const core::Device> device)
    : parts_(std::move(parts)),
      device_(device->memory() == PLAIT_MEMORY_EITHER ? std::move(device) : nullptr),
      budget_(device_ ? core::Budget::of_device(device_->name()) : &core::Budget::host()) {
  for (const CachePart& part : parts_) token_bytes_ += part.token_bytes();
}

std::int64_t CacheLayout::pages_in_budget(std::size_t own) const {
  if (budget_ == nullptr) return std::numeric_limits<std::int64_t>::max();
  const std::size_t room = room_for_caches(*budget_);
  const std::size_t others = std::max(bytes_in_use(), own) - own;
  return static_cast<std::int64_t>((room - std::min(others, room)) / bytes_of(1));
}

bool CacheLayout::is_awaited(std::int64_t pages, bool is_starved) const {
  if (budget_ == nullptr) return false;
  if (!is_starved && budget_->starved_generators > 0) return true;
  const std::size_t awaited = budget_->awaited;
  return awaited > 0 && awaited + bytes_in_use() + bytes_of(pages) > budget_->room();
}

std::optional<Error> CacheLayout::refusal(std::int64_t pages) const {
  if (budget_ == nullptr || std::cmp_less_equal(pages, room_for_caches(*budget_) / bytes_of(1)))
    return std::nullopt;
  return Error(ErrorCode::out_of_memory,
               base::str("out of memory: the request's KV cache needs ", bytes_of(pages),
                         " bytes, but the memory limit of ", budget_->limit(), " bytes leaves ",
                         room_for_caches(*budget_),
                         " for caches; PLAIT_MEMORY_LIMIT or --memory-limit sets it, in MiB"));
}

}  // namespace plait::generate
