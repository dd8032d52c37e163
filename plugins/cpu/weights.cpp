#include "plugins/cpu/weights.h"

#include <algorithm>

#include "graph/ir/bytes.h"
#include "plugins/cpu/steps.h"

namespace plait::cpu {
namespace {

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
    capacity_ = std::max(bytes, kRegion);
    region_ = ir::allocate_pages(capacity_);
    used_ = 0;
  }
  used_ += bytes;
  return as_floats(region_, used_ - bytes);
}

Weights Compilation::pack(std::int64_t floats, const std::function<void(float*)>& fill) {
  const std::int64_t bytes = floats * std::int64_t{sizeof(float)};
  packed_bytes += bytes;
  const auto make = [&] {
    const std::shared_ptr<float> packed = weights.allocate(floats);
    fill(packed.get());
    return std::reinterpret_pointer_cast<const std::byte>(packed);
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
