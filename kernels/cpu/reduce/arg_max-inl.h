// Defines what arg_max.h declares. dispatch_loops.cpp reads this file once for each target.

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/cpu/reduce/arg_max.h"
#include "kernels/cpu/reduce/reduce.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kSearchColumns = 1024;

void search_row(const ArgMax& search, const float* row, std::int64_t* output) {
  float best = 0;
  (search.least ? min_axis : max_axis)({search.terms}, row, &best, {0, 1});
  const auto is_best = [&](float x) { return x == best || std::isnan(x); };
  std::int64_t at = search.last ? search.terms - 1 : 0;
  while (!is_best(row[at])) at += search.last ? -1 : 1;
  *output = at;
}

/// Goes through the terms from the preferred end, so that only a better one takes over.
void search_columns(const ArgMax& search, const float* input, std::int64_t* output,
                    std::int64_t count) {
  const float sign = search.least ? -1 : 1;
  std::array<float, kSearchColumns> best;
  std::fill_n(best.begin(), count, -std::numeric_limits<float>::infinity());
  std::fill_n(output, count, search.last ? search.terms - 1 : 0);
  for (std::int64_t step = 0; step < search.terms; ++step) {
    const std::int64_t term = search.last ? search.terms - 1 - step : step;
    const float* row = input + term * search.inner;
    for (std::int64_t i = 0; i < count; ++i) {
      const float value = row[i] * sign;
      const bool wins = !(value <= best[i]) && !std::isnan(best[i]);
      const std::int64_t before = output[i];
      output[i] = wins ? term : before;
      best[i] = wins ? value : best[i];
    }
  }
}

void search_elements(const ArgMax& search, const float* input, std::int64_t* output,
                     Range elements) {
  for (std::int64_t element = elements.begin; element < elements.end;) {
    const std::int64_t column = element % search.inner;
    const float* first = input + (element - column) * search.terms + column;
    const std::int64_t count =
        std::min({search.inner - column, elements.end - element, kSearchColumns});
    if (search.inner == 1 && search.terms > 0) {
      search_row(search, first, output + element);
    } else {
      search_columns(search, first, output + element, count);
    }
    element += count;
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(search_elements);

void arg_max(const ArgMax& search, const float* input, std::int64_t* output, Range elements) {
  HWY_DYNAMIC_DISPATCH(search_elements)(search, input, output, elements);
}

}  // namespace plait::cpu
#endif
