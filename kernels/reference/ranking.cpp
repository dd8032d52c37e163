// Operators that put elements in order, and pick the first.
#include <algorithm>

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
    if (last >= 0 && !precedes(i, last)) continue;
    best.push_back(i);
    if (std::ssize(best) < 2 * count) continue;
    cut();
    last = best.back();
  }
  cut();
  std::ranges::sort(best, precedes);
}

/// The area that two boxes share, over the area that they cover. It is f32, as the threshold is.
float overlap(const double* a, const double* b) {
  double shared = 1;
  double area_a = 1;
  double area_b = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [low_a, high_a] = std::minmax(a[axis], a[axis + 2]);
    const auto [low_b, high_b] = std::minmax(b[axis], b[axis + 2]);
    const double length = std::min(high_a, high_b) - std::max(low_a, low_b);
    if (!(length > 0)) return 0;
    shared *= length;
    area_a *= high_a - low_a;
    area_b *= high_b - low_b;
  }
  return static_cast<float>(shared / (area_a + area_b - shared));
}

}  // namespace

void top_k(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  const std::int64_t n = x.extents.end()[-2];
  const std::int64_t width = x.extents.back();
  const std::int64_t count = call.output.extents.back();
  const std::int64_t batch = ir::element_count(call.output.extents) / count;
  const bool largest = call.attrs.flag("largest");
  with_wide_type(x.dtype, [&]<class Wide>() {
    std::vector<Wide> rows(n * width);
    Integers best;
    for (std::int64_t b = 0; b < batch; ++b) {
      load<Wide>(x, b * n * width, 1, rows);
      rank_rows(rows.data(), n, width, count, largest, best);
      store<std::int64_t>(best, call.output, b * count);
    }
  });
}

void suppress(const ir::Call& call) {
  const std::vector<double> all_boxes = load_all<double>(call.inputs[0]);
  const double allowed = load_all<double>(call.inputs[2])[0];
  const double least = load_all<double>(call.inputs[3])[0];
  const std::int64_t most = load_all<std::int64_t>(call.inputs[4])[0];
  const std::int64_t classes = call.output.extents[1];
  const std::int64_t n = call.output.extents[2];
  std::vector<double> scores(n);
  for (std::int64_t row = 0; row < call.output.extents[0] * classes; ++row) {
    const double* boxes = &all_boxes[row / classes * n * 4];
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
        return overlap(boxes + 4 * i, boxes + 4 * waiting.back()) > allowed;
      };
      if (std::ranges::none_of(kept, hides)) kept.push_back(waiting.back());
    }
    kept.resize(n, -1);
    store<std::int64_t>(kept, call.output, row * n);
  }
}

}  // namespace plait::reference
