#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/range.h"

namespace plait::cpu {

/// An order in which to visit the elements of an array: a transposition, a slice or a broadcast of
/// it. With no axes it visits one element.
struct StridedLayout {
  static constexpr int kMaxRank = 12;

  struct Axis {
    std::int64_t size = 1;
    std::int64_t stride = 0;  ///< In elements; may be zero or negative.
  };

  int rank = 0;
  std::array<Axis, kMaxRank> axes{};

  /// Adds an axis inside the others, at most `kMaxRank` times. Axes that can be walked as one
  /// are merged, and those of size one dropped.
  void append(Axis axis) {
    if (axis.size == 1) return;
    if (rank > 0 && axes[rank - 1].stride == axis.size * axis.stride) {
      axes[rank - 1] = {axes[rank - 1].size * axis.size, axis.stride};
    } else {
      axes.at(rank++) = axis;
    }
  }

  /// Whether it visits consecutive elements.
  [[nodiscard]] bool dense() const { return rank == 0 || (rank == 1 && axes[0].stride == 1); }

  /// Whether it stays on one element during these steps, of which there is at least one.
  [[nodiscard]] bool uniform(Range steps) const {
    if (rank == 0) return true;
    const auto [size, stride] = axes[rank - 1];
    return stride == 0 && steps.begin / size == (steps.end - 1) / size;
  }

  /// Where the `index`-th element visited is, relative to the first.
  [[nodiscard]] std::int64_t offset(std::int64_t index) const;
};

/// Writes the elements that `layout` visits in steps `steps` one after another, starting at `to`.
/// An element has 1, 2, 4 or 8 bytes.
void copy_strided(const StridedLayout& layout, std::size_t element_size, const void* from, void* to,
                  Range steps);

}  // namespace plait::cpu
