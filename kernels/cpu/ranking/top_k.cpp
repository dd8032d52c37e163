#include "kernels/cpu/ranking/top_k.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace plait::cpu {

RankKey rank_key(float value, std::int64_t position, bool largest) {
  // The sum turns −0 into 0.
  const auto bits = std::bit_cast<std::uint32_t>(value + 0.0F);
  const std::uint32_t rising = std::isnan(value) ? ~0U : bits ^ (bits >> 31 != 0 ? ~0U : 1U << 31);
  return RankKey{largest ? ~rising : rising} << 32 | static_cast<RankKey>(position);
}

void top_k(std::span<const float> values, bool largest, std::span<std::int64_t> positions,
           std::vector<RankKey>& keys) {
  constexpr std::size_t kBlock = 32;
  const std::size_t count = positions.size();
  const auto cut = [&] {
    std::ranges::nth_element(keys, keys.begin() + std::ssize(positions) - 1);
    keys.resize(count);
  };
  keys.clear();
  // Once there are enough candidates, most blocks have nothing as good as the worst of them.
  const float sign = largest ? 1 : -1;
  float worst = -std::numeric_limits<float>::infinity();
  for (std::size_t first = 0; first < values.size(); first += kBlock) {
    const auto block = values.subspan(first, std::min(kBlock, values.size() - first));
    std::uint32_t worse = 0;
    for (const float value : block) worse += value * sign < worst ? 1 : 0;
    if (worse == block.size()) continue;
    for (std::size_t i = first; i < first + block.size(); ++i) {
      if (!(values[i] * sign < worst))
        keys.push_back(rank_key(values[i], static_cast<std::int64_t>(i), largest));
    }
    if (keys.size() < 2 * count + kBlock) continue;
    cut();
    worst = values[position_of(keys.back())] * sign;
  }
  cut();
  std::ranges::sort(keys);
  std::ranges::transform(keys, positions.begin(), position_of);
}

}  // namespace plait::cpu
