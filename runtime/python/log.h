#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

/// Sends Plait's warnings to the logger "plait" until the interpreter exits, and adds
/// `log_warnings`, which logs those that wait.
void define_log(nanobind::module_& module);

}  // namespace plait::python
