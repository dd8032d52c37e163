#include "runtime/python/fork.h"

#include <nanobind/nanobind.h>

#include <chrono>
#include <string_view>
#include <thread>

#include "runtime/core/fork_wait.h"
#include "runtime/python/gil.h"

namespace plait::python {
namespace {

int wait_before_fork(const char* event, PyObject* /*arguments*/, void* /*context*/) {
  if (const std::string_view name = event; name != "os.fork" && name != "os.forkpty") return 0;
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
