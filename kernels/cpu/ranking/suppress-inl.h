// Defines what suppress.h declares. dispatch_loops.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <span>

#include "kernels/cpu/range.h"
#include "kernels/cpu/ranking/suppress.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Whether one of those boxes overlaps `box` by more than `most`.
bool any_hides(const std::array<std::vector<float>, 4>& sides, Range boxes,
               const std::array<float, 4>& box, float most) {
  const auto hides = [&](std::int64_t i) {
    const auto common = [&](int axis) {
      return double{std::min(sides[axis + 2][i], box[axis + 2])} -
             std::max(sides[axis][i], box[axis]);
    };
    if (!(std::min(common(0), common(1)) > 0)) return 0 > most;
    const double shared = common(0) * common(1);
    const double areas = (double{sides[2][i]} - sides[0][i]) * (double{sides[3][i]} - sides[1][i]) +
                         (double{box[2]} - box[0]) * (double{box[3]} - box[1]);
    return static_cast<float>(shared / (areas - shared)) > most;
  };
  // Most pairs do not touch, which vectors can tell. The areas of the others are computed in f64.
  const auto apart = [&](std::int64_t i, int axis) HWY_ATTR {
    return hn::Or(hn::Le(load(sides[axis + 2].data() + i), splat(box[axis])),
                  hn::Ge(load(sides[axis].data() + i), splat(box[axis + 2])));
  };
  std::int64_t i = boxes.begin;
  for (; most >= 0 && i + kLanes <= boxes.end; i += kLanes) {
    const auto touch = hn::Not(hn::Or(apart(i, 0), apart(i, 1)));
    for (std::uint64_t bits = hn::BitsFromMask(kFloats, touch); bits != 0; bits &= bits - 1) {
      if (hides(i + std::countr_zero(bits))) return true;
    }
  }
  for (; i < boxes.end; ++i) {
    if (hides(i)) return true;
  }
  return false;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(any_hides);

void KeptBoxes::clear() {
  boxes_.clear();
  for (std::vector<float>& side : sides_) side.clear();
  sorted_ = 0;
  widest_ = 0;
}

bool KeptBoxes::offer(const float* corners) {
  const Box box{std::min(corners[0], corners[2]), std::min(corners[1], corners[3]),
                std::max(corners[0], corners[2]), std::max(corners[1], corners[3])};
  Range near{0, sorted_};
  if (most_overlap_ >= 0 && std::isfinite(widest_ + box[0] + box[2])) {
    const auto starts = std::span(sides_[0]).first(sorted_);
    near = {std::ranges::lower_bound(starts, box[0] - 2 * widest_, std::less<>()) - starts.begin(),
            std::ranges::upper_bound(starts, box[2]) - starts.begin()};
  }
  for (const Range boxes : {near, Range{sorted_, size()}}) {
    if (HWY_DYNAMIC_DISPATCH(any_hides)(sides_, boxes, box, most_overlap_)) return false;
  }
  add(box);
  return true;
}

void KeptBoxes::add(const Box& box) {
  constexpr std::int64_t kMostUnsorted = 512;
  const double width = double{box[2]} - box[0];
  widest_ = std::isnan(width) ? width : std::max(widest_, width);
  boxes_.push_back(box);
  for (std::size_t side = 0; side < box.size(); ++side) sides_[side].push_back(box[side]);
  if (size() - sorted_ < kMostUnsorted || std::isnan(widest_)) return;
  const auto start = [](const Box& any) { return any[0]; };
  std::ranges::sort(std::span(boxes_).subspan(sorted_), {}, start);
  std::ranges::inplace_merge(boxes_, boxes_.begin() + sorted_, {}, start);
  sorted_ = size();
  for (std::size_t side = 0; side < box.size(); ++side)
    std::ranges::transform(boxes_, sides_[side].begin(), [&](const Box& any) { return any[side]; });
}

}  // namespace plait::cpu
#endif
