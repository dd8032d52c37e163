#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plait::cpu {

/// An element's rank and its position, as one number that sorts as the IR's `top_k` does.
using RankKey = std::uint64_t;

/// The first that `top_k` would pick has the least key. Positions are below 2³².
RankKey rank_key(float value, std::int64_t position, bool largest);
inline std::int64_t position_of(RankKey key) { return static_cast<std::int64_t>(key & 0xFFFFFFFF); }

/// Fills `positions`, which is not empty, with those of the largest or least values, in order.
/// `keys` is scratch memory.
void top_k(std::span<const float> values, bool largest, std::span<std::int64_t> positions,
           std::vector<RankKey>& keys);

}  // namespace plait::cpu
