#pragma once

#include <Python.h>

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

}  // namespace plait::python
