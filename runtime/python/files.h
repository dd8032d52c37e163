#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

/// Adds runtime/api/model_lookup.h to plait._native. Names and paths are bytes.
void define_files(nanobind::module_& module);

}  // namespace plait::python
