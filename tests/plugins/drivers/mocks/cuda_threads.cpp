// The compiler's own jumps switch between the fibers. swapcontext makes a system call each time,
// and the sanitizers intercept longjmp.
#include <ucontext.h>

#include <deque>

#include "tests/plugins/drivers/mocks/cuda.h"

namespace plait::mock::cuda {
namespace {

constexpr std::size_t kStackBytes = 256 << 10;

using Place = void* [5];

[[noreturn, gnu::noinline]] void jump(Place place) { __builtin_longjmp(place, 1); }

struct Fiber {
  Place resume;
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  bool has_started = false;
  bool has_ended = false;
};

/// Used under the lock.
struct Block {
  Place scheduler;
  std::deque<Fiber> fibers;
  Fiber* running = nullptr;
  const Launcher* launcher = nullptr;
  const void* parameter = nullptr;
};

Block& block() {
  static Block kept;
  return kept;
}

[[gnu::noinline]] void yield() {
  if (__builtin_setjmp(block().running->resume) == 0) jump(block().scheduler);
}

void work() {
  while (true) {
    block().launcher->run(block().parameter);
    block().running->has_ended = true;
    yield();
  }
}

[[gnu::noinline]] void resume(Fiber& fiber) {
  block().running = &fiber;
  if (__builtin_setjmp(block().scheduler) != 0) return;
  if (std::exchange(fiber.has_started, true)) jump(fiber.resume);
  ucontext_t start{};
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = kStackBytes};
  makecontext(&start, work, 0);
  setcontext(&start);
}

void run_block(const Launcher& launcher, unsigned threads) {
  std::deque<Fiber>& fibers = block().fibers;
  for (unsigned ended = 0; ended < threads;) {
    require(ended == 0, "all of a block's threads must reach each barrier");
    // Backwards, so that a missing barrier shows.
    for (unsigned thread = threads; thread-- > 0;) {
      launcher.indices[2] = thread;
      resume(fibers[thread]);
      ended += std::exchange(fibers[thread].has_ended, false) ? 1 : 0;
    }
  }
}

}  // namespace

void run_grid(const Launcher& launcher, const void* parameter, unsigned columns, unsigned rows,
              unsigned threads) {
  if (block().fibers.size() < threads) block().fibers.resize(threads);
  block().launcher = &launcher;
  block().parameter = parameter;
  *launcher.barrier = yield;
  for (unsigned row = rows; row-- > 0;) {
    for (unsigned column = columns; column-- > 0;) {
      launcher.indices[0] = column;
      launcher.indices[1] = row;
      run_block(launcher, threads);
    }
  }
}

}  // namespace plait::mock::cuda
