#pragma once

#include <algorithm>
#include <cstdint>

namespace plait::cpu {

/// The indices from `begin` up to, but without, `end`. A kernel that takes a range gives the same
/// bits however its work is cut into ranges, and ranges that do not overlap may run at once.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] constexpr std::int64_t size() const { return end - begin; }
  [[nodiscard]] constexpr bool contains(std::int64_t index) const {
    return begin <= index && index < end;
  }

  /// The `index`-th of `count` consecutive parts, whose sizes differ by one at most.
  [[nodiscard]] constexpr Range part(std::int64_t index, std::int64_t count) const {
    const std::int64_t base = size() / count;
    const std::int64_t longer = size() % count;
    const std::int64_t first = begin + index * base + std::min(index, longer);
    return {first, first + base + (index < longer ? 1 : 0)};
  }
};

/// Calls `body(line, columns)` for the part of each line of `width` that is among `items`.
template <class Body>
void for_each_line(std::int64_t width, Range items, const Body& body) {
  for (std::int64_t item = items.begin; item < items.end;) {
    const std::int64_t first = item % width;
    const std::int64_t count = std::min(width - first, items.end - item);
    body(item / width, Range{first, first + count});
    item += count;
  }
}

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace plait::cpu
