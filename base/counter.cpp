#include "base/counter.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace plait::base {

using Clock = std::chrono::steady_clock;

Deadline deadline_after(std::chrono::nanoseconds timeout) {
  const Clock::time_point now = Clock::now();
  if (timeout >= Clock::time_point::max() - now) return std::nullopt;
  return now + std::max(timeout, timeout.zero());
}

void Counter::advance() {
  ++value_;
  if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

bool Counter::wait_while(std::uint32_t seen, Deadline deadline) {
  while (value_ == seen) {
    timespec left{};
    if (deadline) {
      const std::int64_t nanoseconds = std::chrono::nanoseconds(*deadline - Clock::now()).count();
      if (nanoseconds <= 0) return false;
      left = {nanoseconds / std::nano::den, nanoseconds % std::nano::den};
    }
    ++sleepers_;
    syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, deadline ? &left : nullptr, nullptr, 0);
    --sleepers_;
  }
  return true;
}

}  // namespace plait::base
