#include "runtime/python/fork.h"

#include <nanobind/nanobind.h>

#include <chrono>
#include <string_view>
#include <thread>

#include "runtime/process/fork_wait.h"
#include "runtime/python/gil.h"

namespace plait::python {
namespace {

/// `subprocess` calls `fork` only for a `preexec_fn`, which its event leaves out.
bool precedes_fork(std::string_view event) {
  if (event != "subprocess.Popen") return event == "os.fork" || event == "os.forkpty";
  const nanobind::handle frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  return frame && !frame.attr("f_locals").attr("get")("preexec_fn").is_none();
}

int wait_before_fork(const char* event, PyObject* /*arguments*/, void* /*context*/) {
  try {
    if (!precedes_fork(event)) return 0;
  } catch (nanobind::python_error& error) {
    error.restore();
    return -1;
  }
  while (!core::hold_for_fork()) {
    {
      const WithoutGil released;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (PyErr_CheckSignals() != 0) return -1;
  }
  return 0;
}

}  // namespace

void make_forks_interruptible() {
  // Only an audit hook can call off a fork: Python ignores what those of `register_at_fork` raise.
  if (PySys_AddAuditHook(wait_before_fork, nullptr) != 0) throw nanobind::python_error();
}

}  // namespace plait::python
