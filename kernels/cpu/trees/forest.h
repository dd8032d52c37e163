// Ensembles of decision trees whose leaves are added up.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "graph/ir/forest.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// An `ir::Split` with its threshold, in 16 bytes.
struct PackedSplit {
  static constexpr int kOutcomeBits = 4;
  static constexpr std::int64_t kMostFeatures = std::int64_t{1} << (32 - kOutcomeBits);

  float threshold = 0;
  /// The feature, above the outcomes.
  std::uint32_t test = 0;
  /// No, then yes.
  std::array<std::int32_t, 2> children{};
};

/// The same test, as "at most the threshold" where it can be.
PackedSplit pack_split(ir::Split split, float threshold);

/// Whether a split asks that of all but NaN.
bool tests_at_most(const PackedSplit& split);

struct Forest {
  std::span<const ir::Tree> trees;
  /// Before the first lies an idle one, which is all zeros.
  const PackedSplit* splits = nullptr;
  const float* leaves = nullptr;
  std::int64_t leaf_width = 0;
  std::int64_t width = 0;
  /// Whether `tests_at_most` holds for every split.
  bool is_plain = false;
};

/// A row's leaves are added in the order of the trees, whatever the other rows are.
void score_rows(const Forest& forest, const float* x, std::int64_t features, float* scores,
                Range rows);

}  // namespace plait::cpu
