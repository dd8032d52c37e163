#include "runtime/python/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace plait::python {
namespace {

std::atomic<int>& threads_in_runtime() {
  static std::atomic<int> count = 0;
  return count;
}

void wait_for_threads_in_runtime() {
  while (threads_in_runtime() > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // Before 3.14, a finalising interpreter ends the thread by unwinding it. That would abort in a
    // destructor, and release Python objects without the GIL in the frames above.
    while (true) pause();
  }
}

// Counted before the GIL goes, or the exit could slip in between; uncounted before it is taken
// back, which may never happen.
InRuntime::InRuntime() {
  ++threads_in_runtime();
  released_.emplace();
}

InRuntime::~InRuntime() { --threads_in_runtime(); }

void InRuntime::watch_process() {
  // This runs after the last Python code, so the count can only fall.
  if (Py_AtExit(wait_for_threads_in_runtime) != 0) std::atexit(wait_for_threads_in_runtime);
  pthread_atfork(nullptr, nullptr, [] { threads_in_runtime() = 0; });
}

}  // namespace plait::python
