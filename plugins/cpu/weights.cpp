#include "plugins/cpu/weights.h"

#include <sys/mman.h>

#include <algorithm>

#include "graph/ir/bytes.h"

namespace plait::cpu {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
// Touching a huge page makes all of it resident, which a small model should not pay for.
constexpr std::size_t kSmall = std::size_t{128} << 10;
// Only the pages that weights are put on take memory.
constexpr std::size_t kRegion = std::size_t{64} << 20;

std::shared_ptr<float> as_floats(const std::shared_ptr<std::byte>& owner, std::size_t offset) {
  return {owner, reinterpret_cast<float*>(owner.get() + offset)};
}

}  // namespace

std::shared_ptr<float> WeightStore::allocate(std::int64_t floats) {
  const std::size_t bytes = ir::align_up(static_cast<std::size_t>(floats) * sizeof(float));
  if (bytes < kSmall) return as_floats(ir::allocate(bytes), 0);
  if (used_ + bytes > capacity_) {
    const std::size_t size = std::max(bytes, kRegion);
    region_ = ir::allocate(size + kHugePage);
    used_ = -reinterpret_cast<std::uintptr_t>(region_.get()) % kHugePage;
    capacity_ = used_ + size;
    // Only advice: where it is refused, the pages are small.
    madvise(region_.get() + used_, size, MADV_HUGEPAGE);
  }
  used_ += bytes;
  return as_floats(region_, used_ - bytes);
}

}  // namespace plait::cpu
