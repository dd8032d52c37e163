#pragma once

#include <Python.h>
#include <unistd.h>

namespace plait::python {

/// Releases the GIL while it lives. Unlike nanobind's guard, it is safe on a daemon thread that
/// outlives the interpreter: that thread sleeps for good in the destructor.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // Before 3.14, a finalising interpreter ends the thread by unwinding it. That would abort in
      // a destructor, and release Python objects without the GIL in the frames above.
      while (true) pause();
    }
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_;
};

}  // namespace plait::python
