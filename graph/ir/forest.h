// The tables of the primitive `forest`.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

namespace plait::ir {

/// A root or a child is the index of a split, or else `~index` of a leaf.
struct Tree {
  std::int32_t root = 0;
  /// The first of the output's columns that its leaves are combined into.
  std::int32_t column = 0;
};

struct Split {
  /// How a feature compares with the threshold.
  static constexpr std::int32_t kLess = 1;
  static constexpr std::int32_t kEqual = 2;
  static constexpr std::int32_t kGreater = 4;
  static constexpr std::int32_t kNan = 8;
  static constexpr std::int32_t kNumbers = kLess | kEqual | kGreater;

  std::int32_t feature = 0;
  /// Those that lead to `yes`.
  std::int32_t outcomes = 0;
  std::int32_t yes = 0;
  std::int32_t no = 0;
};

/// Throws unless every index is in range and every child comes after its parent, so that each walk
/// ends. Returns how many features the splits need. `leaves` has the sizes of that operand.
std::int64_t check_forest(std::span<const Tree> trees, std::span<const Split> splits,
                          std::span<const std::int64_t> leaves, std::int64_t width);

/// Throws if a row has too few.
void check_features(std::int64_t found, std::int64_t needed);

/// What a column holds before any leaf is combined into it.
inline double first_score(std::string_view combine) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return combine == "add" ? 0 : combine == "min" ? kInfinity : -kInfinity;
}

}  // namespace plait::ir
