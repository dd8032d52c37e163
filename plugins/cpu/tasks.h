// How a step's work is cut into tasks for a stream's threads. No result depends on the cut.
#pragma once

#include <cstdint>

#include "kernels/cpu/range.h"
#include "plugins/sdk/executor/workspace.h"

namespace plait::cpu {

/// Work is counted in multiply-adds. Reading and writing one element costs about this many.
inline constexpr std::int64_t kElementWork = 16;
inline constexpr std::int64_t kByteWork = kElementWork / sizeof(float);

/// A request can be cancelled between tasks, so none has more work than this: about 50 ms.
inline constexpr double kLongestTask = 2e9;

/// Into how many tasks to cut `items` items of `item_work` each: one if handing them over would
/// take longer than doing them, and several for each thread if they are long, so that a thread
/// which is held up does not hold up the step, and a cancellation does not wait for it.
std::int64_t task_count(const sdk::ThreadPool& threads, std::int64_t items, std::int64_t item_work);

/// Calls `task(index, thread)` for each index below `count`. A single task wakes no other thread.
template <class Task>
void run_tasks(const sdk::ThreadPool& threads, std::int64_t count, const Task& task) {
  if (count == 1) {
    task(0, 0);
  } else {
    threads.for_each(count, task);
  }
}

/// Calls `task(range, thread)` for ranges that cover `items`.
template <class Task>
void split(const sdk::ThreadPool& threads, Range items, std::int64_t item_work, const Task& task) {
  const std::int64_t count = task_count(threads, items.size(), item_work);
  run_tasks(threads, count,
            [&](std::int64_t index, int thread) { task(items.part(index, count), thread); });
}

/// A cut of a matmul's output.
struct Grid {
  std::int64_t row_parts = 1;
  std::int64_t panel_parts = 1;
};

/// The grid whose largest task takes the least time.
Grid choose_grid(const sdk::ThreadPool& threads, std::int64_t rows, std::int64_t panels,
                 std::int64_t size_k);

/// Calls `task(rows, panels, thread)` for blocks that cover a matmul's output.
template <class Task>
void split_gemm(const sdk::ThreadPool& threads, std::int64_t rows, std::int64_t panels,
                std::int64_t size_k, const Task& task) {
  const Grid grid = choose_grid(threads, rows, panels, size_k);
  run_tasks(threads, grid.row_parts * grid.panel_parts, [&](std::int64_t index, int thread) {
    task(Range{0, rows}.part(index / grid.panel_parts, grid.row_parts),
         Range{0, panels}.part(index % grid.panel_parts, grid.panel_parts), thread);
  });
}

/// Scratch memory of one size for each thread, on cache lines of its own.
class ThreadScratch {
 public:
  /// `shared` more floats are for all of them.
  ThreadScratch(sdk::Workspace& workspace, std::int64_t floats, std::int64_t shared = 0)
      : stride_(round_up(floats, 16)),
        threads_(workspace.threads().size()),
        base_(workspace.scratch<float>(static_cast<std::size_t>(stride_ * threads_ + shared))) {}

  float* shared() const { return (*this)[threads_]; }
  float* operator[](int thread) const { return base_ + thread * stride_; }

 private:
  std::int64_t stride_;
  int threads_;
  float* base_;
};

}  // namespace plait::cpu
