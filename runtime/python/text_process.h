#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

/// What the server's text processes need: its frames, and the memory budget.
void define_text_process(nanobind::module_& module);

}  // namespace plait::python
