// A walk is a chain of dependent loads with a branch that cannot be predicted. So several walks
// advance in step and without branches, and their loads overlap.
#include "kernels/cpu/trees/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace plait::cpu {
namespace {

using ir::Split;

constexpr int kLanes = 8;
using Lanes = std::array<std::int32_t, kLanes>;
constexpr std::int32_t kAtMost = Split::kLess | Split::kEqual;
/// A block of rows stays in the core's cache while all the trees pass over it.
constexpr std::int64_t kBlockFloats = 16 << 10;

template <bool kPlain>
std::uint32_t answer(const PackedSplit& split, const float* row) {
  const float value = row[split.test >> PackedSplit::kOutcomeBits];
  const auto at_most = static_cast<std::uint32_t>(value <= split.threshold);
  if (kPlain) return at_most;
  // By the two comparisons, two bits each: the position of NaN's, less's, greater's or equal's bit.
  constexpr std::uint32_t kPositions = 0b01'10'00'11;
  const std::uint32_t both = at_most + 2 * static_cast<std::uint32_t>(value >= split.threshold);
  return split.test >> (kPositions >> 2 * both & 3) & 1;
}

/// Takes each lane from its root to `~leaf`. A lane that has ended reads the idle split.
template <bool kPlain, class RowOf>
[[gnu::always_inline]] inline Lanes walk(const PackedSplit* splits, Lanes at, const RowOf& row_of) {
  for (std::int32_t ended = 0; ended >= 0;) {
    ended = -1;
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) {
      const PackedSplit& split = splits[std::max(at[lane], -1)];
      // Among unsigned numbers, a child is above its parent and a leaf above every split.
      const auto next =
          static_cast<std::uint32_t>(split.children[answer<kPlain>(split, row_of(lane))]);
      at[lane] = static_cast<std::int32_t>(std::max(next, static_cast<std::uint32_t>(at[lane])));
      ended &= at[lane];
    }
  }
  return at;
}

void add_leaf(const Forest& forest, std::int32_t leaf, float* scores) {
  if (forest.leaf_width == 1) {
    *scores += forest.leaves[~leaf];
    return;
  }
  const float* values = forest.leaves + ~leaf * forest.leaf_width;
  for (std::int64_t i = 0; i < forest.leaf_width; ++i) scores[i] += values[i];
}

/// The lanes are rows of one tree, and for the rows that are left over, trees of one row.
template <bool kPlain>
void score_block(const Forest& forest, const float* x, std::int64_t features, float* scores,
                 std::int64_t rows) {
  Lanes at{};
  const std::int64_t whole = rows / kLanes * kLanes;
  for (const auto [root, column] : forest.trees.first(whole > 0 ? forest.trees.size() : 0)) {
    for (std::int64_t row = 0; row < whole; row += kLanes) {
      at.fill(root);
      at = walk<kPlain>(forest.splits, at, [&](int lane) { return x + (row + lane) * features; });
      for (int lane = 0; lane < kLanes; ++lane)
        add_leaf(forest, at[lane], scores + (row + lane) * forest.width + column);
    }
  }
  for (std::span trees = forest.trees; whole < rows && !trees.empty();) {
    const std::size_t count = std::min<std::size_t>(trees.size(), kLanes);
    for (std::int64_t row = whole; row < rows; ++row) {
      for (std::size_t lane = 0; lane < kLanes; ++lane)
        at[lane] = lane < count ? trees[lane].root : -1;
      at = walk<kPlain>(forest.splits, at, [&](int /*lane*/) { return x + row * features; });
      for (std::size_t lane = 0; lane < count; ++lane)
        add_leaf(forest, at[lane], scores + row * forest.width + trees[lane].column);
    }
    trees = trees.subspan(count);
  }
}

}  // namespace

PackedSplit pack_split(Split split, float threshold) {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  if ((split.outcomes & Split::kLess) == 0) {
    split.outcomes = ~split.outcomes;
    std::swap(split.yes, split.no);
  }
  if ((split.outcomes & Split::kNumbers) == Split::kLess && threshold > kLowest) {
    split.outcomes |= Split::kEqual;
    threshold = std::nextafter(threshold, kLowest);
  }
  return {threshold,
          static_cast<std::uint32_t>(split.feature) << PackedSplit::kOutcomeBits |
              (split.outcomes & (Split::kNumbers | Split::kNan)),
          {split.no, split.yes}};
}

bool tests_at_most(const PackedSplit& split) {
  return (split.test & Split::kNumbers) == kAtMost && !std::isnan(split.threshold);
}

void score_rows(const Forest& forest, const float* x, std::int64_t features, float* scores,
                Range rows) {
  const std::int64_t block = round_up(kBlockFloats / (features + forest.width) + 1, kLanes);
  for (std::int64_t first = rows.begin; first < rows.end; first += block) {
    const std::int64_t count = std::min(block, rows.end - first);
    const float* const own = x + first * features;
    std::fill_n(scores + first * forest.width, count * forest.width, 0.0F);
    int has_nan = 0;
    for (std::int64_t i = 0; i < count * features; ++i)
      has_nan |= static_cast<int>(std::isnan(own[i]));
    (forest.is_plain && has_nan == 0
         ? score_block<true>
         : score_block<false>)(forest, own, features, scores + first * forest.width, count);
  }
}

}  // namespace plait::cpu
