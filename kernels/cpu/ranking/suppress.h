#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace plait::cpu {

/// The boxes that non-maximum suppression has kept so far.
class KeptBoxes {
 public:
  explicit KeptBoxes(float most_overlap) : most_overlap_(most_overlap) {}

  [[nodiscard]] std::int64_t size() const { return std::ssize(boxes_); }
  void clear();

  /// Keeps the box between two opposite corners, unless it shares more than `most_overlap` of the
  /// area that they cover with a kept one. Returns whether it did.
  bool offer(const float* corners);

 private:
  /// The least and then the greatest coordinates.
  using Box = std::array<float, 4>;

  void add(const Box& box);

  float most_overlap_;
  /// The first `sorted_` are in the order of their first coordinate, so that a box need meet only
  /// its neighbours among them.
  std::vector<Box> boxes_;
  std::int64_t sorted_ = 0;
  /// Along that axis. It is NaN once a box cannot be sorted.
  double widest_ = 0;
  /// The same boxes, with each coordinate in an array of its own.
  std::array<std::vector<float>, 4> sides_;
};

}  // namespace plait::cpu
