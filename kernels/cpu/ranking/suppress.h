#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace plait::cpu {

/// The boxes that non-maximum suppression has kept so far.
class KeptBoxes {
 public:
  explicit KeptBoxes(float most_overlap) : most_overlap_(most_overlap) {}

  [[nodiscard]] std::int64_t size() const { return size_; }
  void clear() { size_ = 0; }

  /// Keeps the box between two opposite corners, unless it shares more than `most_overlap` of the
  /// area that they cover with a kept one. Returns whether it did.
  bool offer(const float* corners);

 private:
  float most_overlap_;
  std::int64_t size_ = 0;
  /// The least and then the greatest coordinates, each in an array of its own.
  std::array<std::vector<float>, 4> sides_;
};

}  // namespace plait::cpu
