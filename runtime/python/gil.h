#pragma once

#include <Python.h>

#include <optional>

namespace plait::python {

/// Releases the GIL while it lives. Unlike nanobind's guard, it is safe on a daemon thread that
/// outlives the interpreter: that thread sleeps for good in the destructor.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_;
};

/// Releases the GIL for work inside the runtime. The process does not exit before that work has
/// ended, since exiting destroys the statics of the plugins' libraries.
class InRuntime {
 public:
  InRuntime();
  ~InRuntime();
  InRuntime(const InRuntime&) = delete;
  InRuntime& operator=(const InRuntime&) = delete;

  /// Installs the exit and fork handlers. Call it once, with the GIL.
  static void watch_process();

 private:
  std::optional<WithoutGil> released_;
};

}  // namespace plait::python
