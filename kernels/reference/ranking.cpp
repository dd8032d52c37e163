// Operators that put elements in order, and pick the first.
#include <algorithm>
#include <array>

#include "kernels/reference/arithmetic.h"
#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

template <class Wide>
bool is_below(Wide a, Wide b) {
  return a < b || (is_nan(b) && !is_nan(a));
}

/// Leaves in `best` the first `count` of `n` rows. Candidates collect up to twice that number and
/// are then cut back, so the time is linear and most rows cost one comparison.
template <class Wide>
void rank_rows(const Wide* rows, std::int64_t n, std::int64_t width, std::int64_t count,
               bool largest, Integers& best) {
  const auto precedes = [=](std::int64_t i, std::int64_t j) {
    for (std::int64_t k = 0; k < width; ++k) {
      const Wide a = rows[i * width + k];
      const Wide b = rows[j * width + k];
      if (is_below(a, b)) return !largest;
      if (is_below(b, a)) return largest;
    }
    return i < j;
  };
  const auto cut = [&] {
    std::ranges::nth_element(best, best.begin() + count - 1, precedes);
    best.resize(count);
  };
  best.clear();
  std::int64_t last = -1;
  for (std::int64_t i = 0; i < n; ++i) {
    if (last >= 0 && width > 0) {
      const Wide first = rows[i * width];
      if ((largest ? first < rows[last * width] : first > rows[last * width]) || !precedes(i, last))
        continue;
    }
    best.push_back(i);
    if (std::ssize(best) < 2 * count) continue;
    cut();
    last = best.back();
  }
  cut();
  std::ranges::sort(best, precedes);
}

struct Box {
  template <class Real>
  explicit Box(const Real* corners) {
    for (int axis = 0; axis < 2; ++axis) {
      low[axis] = std::min(corners[axis], corners[axis + 2]);
      high[axis] = std::max(corners[axis], corners[axis + 2]);
      area *= high[axis] - low[axis];
    }
  }

  std::array<double, 2> low{};
  std::array<double, 2> high{};
  double area = 1;
};

/// The area that two boxes share, over the area that they cover. It is f32, as the threshold is.
float overlap(const Box& a, const Box& b) {
  const auto common = [&](int axis) {
    return std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]);
  };
  if (!(std::min(common(0), common(1)) > 0)) return 0;
  const double shared = common(0) * common(1);
  return static_cast<float>(shared / (a.area + b.area - shared));
}

/// The rows of the output may be shorter than those of the scores, and are then cut.
template <class Real>
void keep_best(const ir::Call& call, const Checkpoint& checkpoint, const Real* corners,
               const Real* scores) {
  const double allowed = load_all<double>(call.inputs[2])[0];
  const auto least = static_cast<Real>(load_all<double>(call.inputs[3])[0]);
  const std::int64_t classes = call.output.extents[1];
  const std::int64_t room = call.output.extents[2];
  const std::int64_t most = std::min(load_all<std::int64_t>(call.inputs[4])[0], room);
  const std::int64_t n = call.inputs[1].extents[2];
  Integers waiting;
  std::vector<Box> kept;
  for (std::int64_t row = 0; row < call.output.extents[0] * classes; ++row, scores += n) {
    waiting.clear();
    kept.clear();
    for (std::int64_t i = 0; i < n; ++i) {
      if (scores[i] > least) waiting.push_back(std::int64_t{i});
    }
    const auto is_worse = [&](std::int64_t i, std::int64_t j) {
      return scores[i] < scores[j] || (scores[i] == scores[j] && i > j);
    };
    std::ranges::make_heap(waiting, is_worse);
    auto* positions = static_cast<std::int64_t*>(call.output.data) + row * room;
    std::fill_n(positions, room, -1);
    for (; !waiting.empty() && std::ssize(kept) < most; waiting.pop_back()) {
      std::ranges::pop_heap(waiting, is_worse);
      const Box next(corners + (row / classes * n + waiting.back()) * 4);
      const auto hides = [&](const Box& better) { return overlap(better, next) > allowed; };
      if (std::ranges::any_of(kept, hides)) continue;
      *positions++ = waiting.back();
      kept.push_back(next);
      checkpoint();
    }
  }
}

}  // namespace

void top_k(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  const std::int64_t n = x.extents.end()[-2];
  const std::int64_t width = x.extents.back();
  const std::int64_t count = call.output.extents.back();
  const std::int64_t batch = base::element_count(call.output.extents) / count;
  const bool largest = call.attrs.flag("largest");
  Integers best;
  const auto rank = [&](const auto* rows) {
    for (std::int64_t b = 0; b < batch; ++b) {
      rank_rows(rows + b * n * width, n, width, count, largest, best);
      store<std::int64_t>(best, call.output, b * count);
    }
  };
  // Widening would take longer than the search.
  if (x.dtype == ir::DType::f32) return rank(static_cast<const float*>(x.data));
  with_wide_type(x.dtype, [&]<class Wide>() { rank(load_all<Wide>(x).data()); });
}

void suppress(const ir::Call& call, const Checkpoint& checkpoint) {
  const ir::ConstView& boxes = call.inputs[0];
  const ir::ConstView& scores = call.inputs[1];
  if (boxes.dtype != ir::DType::f32) {
    return keep_best(call, checkpoint, load_all<double>(boxes).data(),
                     load_all<double>(scores).data());
  }
  keep_best(call, checkpoint, static_cast<const float*>(boxes.data),
            static_cast<const float*>(scores.data));
}

}  // namespace plait::reference
