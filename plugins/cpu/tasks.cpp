#include "plugins/cpu/tasks.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/gemm/gemm.h"

namespace plait::cpu {
namespace {

// About 3 µs and 300 µs of one core. Each further task fetches its operands again.
constexpr double kShortestTask = 128e3;
constexpr double kLongTask = 16e6;
constexpr double kMostTasksPerThread = 4;

// Fetching a task's operands takes as long as this many more rows and columns would. Its rows cost
// the more, as they may lie in another core's cache, and may have to be gathered or rounded.
constexpr std::int64_t kFetchRows = 8;
constexpr std::int64_t kFetchColumns = 32;

}  // namespace

std::int64_t task_count(const sdk::ThreadPool& threads, std::int64_t items,
                        std::int64_t item_work) {
  if (items <= 1) return 1;
  const double work = static_cast<double>(items) * static_cast<double>(item_work);
  const double size = threads.size();
  if (work > kLongestTask * size) {
    const double rounds = std::max(std::ceil(work / size / kLongestTask), kMostTasksPerThread);
    return static_cast<std::int64_t>(std::min(rounds * size, static_cast<double>(items)));
  }
  if (threads.size() == 1) return 1;
  const auto busy = static_cast<std::int64_t>(std::clamp(work / kShortestTask, 1.0, size));
  const auto rounds =
      static_cast<std::int64_t>(std::clamp(work / size / kLongTask, 1.0, kMostTasksPerThread));
  return std::min(busy * rounds, items);
}

Grid choose_grid(const sdk::ThreadPool& threads, std::int64_t rows, std::int64_t panels,
                 std::int64_t size_k) {
  const std::int64_t width = panel_width();
  const std::int64_t tasks = task_count(threads, (rows + kFetchRows) * panels, size_k * width);
  Grid best;
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t panel_parts = 1; panel_parts <= std::min(tasks, panels); ++panel_parts) {
    const std::int64_t row_parts = tasks / panel_parts;
    const std::int64_t time = (ceil_div(rows, row_parts) + kFetchRows) *
                              (ceil_div(panels, panel_parts) * width + kFetchColumns);
    if (time < least) {
      least = time;
      best = {std::min(row_parts, rows), panel_parts};
    }
  }
  return best;
}

}  // namespace plait::cpu
