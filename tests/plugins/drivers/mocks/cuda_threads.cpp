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

constexpr unsigned kWarp = 32;

enum class Stop : std::uint8_t { warp, block, end };

struct Fiber {
  Place resume;
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  bool has_started = false;
  Stop stop = Stop::end;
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

[[gnu::noinline]] void yield(Stop stop) {
  block().running->stop = stop;
  if (__builtin_setjmp(block().running->resume) == 0) jump(block().scheduler);
}

void work() {
  while (true) {
    block().launcher->run(block().parameter);
    yield(Stop::end);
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

/// Up to the block's next barrier. Backwards, so that a missing one shows.
Stop run_warp(const Launcher& launcher, unsigned first) {
  std::deque<Fiber>& fibers = block().fibers;
  do {
    for (unsigned thread = first + kWarp; thread-- > first;) {
      launcher.indices[1] = thread;
      resume(fibers[thread]);
      require(fibers[thread].stop == fibers[first + kWarp - 1].stop,
              "all of a warp's threads must reach each shuffle and barrier");
    }
  } while (fibers[first].stop == Stop::warp);
  return fibers[first].stop;
}

void run_block(const Launcher& launcher, unsigned threads) {
  require(threads % kWarp == 0, "the mock runs whole warps");
  for (Stop stop = Stop::block; stop != Stop::end;) {
    stop = run_warp(launcher, threads - kWarp);
    for (unsigned end = threads - kWarp; end > 0; end -= kWarp) {
      require(run_warp(launcher, end - kWarp) == stop,
              "all of a block's threads must reach each barrier");
    }
  }
}

}  // namespace

void run_grid(const Launcher& launcher, const void* parameter, unsigned blocks, unsigned threads) {
  if (block().fibers.size() < threads) block().fibers.resize(threads);
  block().launcher = &launcher;
  block().parameter = parameter;
  *launcher.barrier = [](bool of_warp) { yield(of_warp ? Stop::warp : Stop::block); };
  for (unsigned number = blocks; number-- > 0;) {
    launcher.indices[0] = number;
    run_block(launcher, threads);
  }
}

}  // namespace plait::mock::cuda
