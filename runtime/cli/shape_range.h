#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

/// The sizes from `low` to `high`, both included.
struct SizeRange {
  std::int64_t low = 0;
  std::int64_t high = 0;

  bool operator==(const SizeRange&) const = default;
};

/// The shapes that one input may take.
struct ShapeRange {
  std::string input;
  std::vector<SizeRange> axes;
};

/// Reads "NAME=1x4..256". Nothing if it is malformed.
std::optional<ShapeRange> parse_shape_range(std::string_view text);

/// "4..256", or "4" for a single size.
std::string range_text(const SizeRange& range);

/// As `parse_shape_range` reads it.
std::string range_text(const ShapeRange& range);

}  // namespace plait::cli
