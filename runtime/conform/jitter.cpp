#include "runtime/conform/jitter.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace plait::conform {
namespace {

// Debuggers pass this one on in silence.
constexpr int kSignal = SIGURG;
constexpr long kNanoseconds = 20'000;

std::atomic<Jitter*>& current() {
  thread_local std::atomic<Jitter*> jitter = nullptr;
  return jitter;
}

}  // namespace

Jitter::Jitter() {
  struct sigaction action{};
  action.sa_handler = pause;
  action.sa_flags = SA_RESTART;
  sigaction(kSignal, &action, nullptr);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kSignal;
  event._sigev_un._tid = gettid();
  // Without a timer, the threads still meet whenever the system switches between them.
  if (timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) return;
  current() = this;
  wind();
}

Jitter::~Jitter() {
  if (current().exchange(nullptr) != nullptr) timer_delete(timer_);
}

void Jitter::pause(int /*signal*/) {
  Jitter* jitter = current();
  if (jitter == nullptr) return;
  const int error = errno;
  const timespec length{0, kNanoseconds};
  nanosleep(&length, nullptr);
  jitter->wind();
  errno = error;
}

// The intervals vary, so that they do not keep step with a loop of requests.
void Jitter::wind() {
  const itimerspec once{.it_value = {0, kNanoseconds << (pauses_++ % 5)}};
  timer_settime(timer_, 0, &once, nullptr);
}

}  // namespace plait::conform
