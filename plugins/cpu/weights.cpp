#include "plugins/cpu/weights.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "graph/ir/bytes.h"
#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {
namespace {

// Touching a huge page makes all of it resident, which a small model should not pay for.
constexpr std::size_t kSmall = std::size_t{128} << 10;
// Only the pages that weights are put on take memory.
constexpr std::size_t kRegion = std::size_t{64} << 20;

}  // namespace

std::shared_ptr<std::byte> WeightStore::allocate(std::size_t bytes) {
  if (bytes < kSmall) return base::allocate(bytes);
  base::Charge charge(base::Use::weights, bytes);
  if (used_ + bytes > capacity_) {
    release_unused();
    capacity_ = std::max(bytes, kRegion);
    region_ = base::allocate_pages(capacity_);
    used_ = 0;
  }
  used_ += bytes;
  return base::with_charge<std::byte>(std::move(charge), {region_, region_.get() + used_ - bytes});
}

void WeightStore::release_unused() {
  if (!shared_.is_on()) return;
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t first = (used_ + page - 1) / page;
  const std::size_t end = capacity_ / page;
  if (first < end) ::madvise(region_.get() + first * page, (end - first) * page, MADV_DONTNEED);
}

Weights WeightStore::make(std::int64_t floats, const std::function<void(float*)>& fill) {
  const std::size_t bytes = base::align_up(static_cast<std::size_t>(floats) * sizeof(float));
  const std::shared_ptr<std::byte> own = allocate(bytes);
  // Padding that `fill` leaves as it is must not tell equal weights apart.
  if (shared_.is_on()) std::memset(own.get(), 0, bytes);
  fill(reinterpret_cast<float*>(own.get()));
  const ir::Bytes kept = shared_.find_or_make({own.get(), bytes}, [&] { return ir::Bytes(own); });
  if (kept != own && bytes >= kSmall) used_ -= bytes;
  return std::reinterpret_pointer_cast<const float>(kept);
}

Weights Compilation::pack(std::int64_t floats, const std::function<void(float*)>& fill) {
  const std::int64_t bytes = floats * std::int64_t{sizeof(float)};
  packed_bytes += bytes;
  const auto make = [&] {
    return std::reinterpret_pointer_cast<const std::byte>(weights.make(floats, fill));
  };
  return std::reinterpret_pointer_cast<const float>(saved != nullptr ? saved->next(bytes, make)
                                                                     : make());
}

bool Compilation::decide(const std::function<bool()>& choose) const {
  if (saved == nullptr) return choose();
  const auto make = [&] { return std::make_shared<const std::byte>(std::byte{choose()}); };
  return *saved->next(1, make) != std::byte{0};
}

}  // namespace plait::cpu
