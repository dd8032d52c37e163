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
  explicit Box(const double* corners) {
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

}  // namespace

void top_k(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  const std::int64_t n = x.extents.end()[-2];
  const std::int64_t width = x.extents.back();
  const std::int64_t count = call.output.extents.back();
  const std::int64_t batch = ir::element_count(call.output.extents) / count;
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

void suppress(const ir::Call& call) {
  const std::vector<double> corners = load_all<double>(call.inputs[0]);
  std::vector<Box> all_boxes;
  all_boxes.reserve(corners.size() / 4);
  for (std::size_t i = 0; i < corners.size(); i += 4) all_boxes.emplace_back(&corners[i]);
  const double allowed = load_all<double>(call.inputs[2])[0];
  const double least = load_all<double>(call.inputs[3])[0];
  const std::int64_t most = load_all<std::int64_t>(call.inputs[4])[0];
  const std::int64_t classes = call.output.extents[1];
  const std::int64_t n = call.output.extents[2];
  std::vector<double> scores(n);
  for (std::int64_t row = 0; row < call.output.extents[0] * classes; ++row) {
    const Box* boxes = &all_boxes[row / classes * n];
    load<double>(call.inputs[1], row * n, 1, scores);
    Integers waiting;
    for (std::int64_t i = 0; i < n; ++i) {
      if (scores[i] > least) waiting.push_back(i);
    }
    const auto is_worse = [&](std::int64_t i, std::int64_t j) {
      return scores[i] < scores[j] || (scores[i] == scores[j] && i > j);
    };
    std::ranges::make_heap(waiting, is_worse);
    Integers kept;
    for (; !waiting.empty() && std::ssize(kept) < most; waiting.pop_back()) {
      std::ranges::pop_heap(waiting, is_worse);
      const auto hides = [&](std::int64_t i) {
        return overlap(boxes[i], boxes[waiting.back()]) > allowed;
      };
      if (std::ranges::none_of(kept, hides)) kept.push_back(waiting.back());
    }
    kept.resize(n, -1);
    store<std::int64_t>(kept, call.output, row * n);
  }
}

}  // namespace plait::reference
