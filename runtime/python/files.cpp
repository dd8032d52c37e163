#include "runtime/python/files.h"

#include <nanobind/stl/string.h>

#include <chrono>
#include <string>

#include "plait/error.h"
#include "runtime/core/model_lookup.h"
#include "runtime/python/gil.h"

namespace plait::python {
namespace {

namespace nb = nanobind;
using Clock = std::chrono::steady_clock;

std::string from_python(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_python(const std::string& text) { return nb::bytes(text.data(), text.size()); }

/// Runs `fetch(progress)` without the GIL. On the main thread, Ctrl-C ends its downloads.
template <class Fetch>
auto interruptibly(const Fetch& fetch) {
  const nb::module_ threading = nb::module_::import_("threading");
  hub::Progress progress;
  if (threading.attr("get_ident")().equal(threading.attr("main_thread")().attr("ident"))) {
    progress = [next = Clock::now()](const auto&... /*how_far*/) mutable {
      if (Clock::now() < next) return;
      const nb::gil_scoped_acquire gil;
      if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0)
        throw Error(ErrorCode::cancelled, "the download was interrupted");
      next = Clock::now() + std::chrono::milliseconds(50);
    };
  }
  try {
    const InRuntime scope;
    return fetch(progress);
  } catch (const Error&) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
}

nb::bytes pin(const nb::bytes& model) {
  return to_python([name = from_python(model)] {
    const InRuntime scope;
    return core::pin_model(name);
  }());
}

nb::object find_hub_file(const nb::bytes& pinned, const nb::bytes& file) {
  const auto path = interruptibly(
      [model = from_python(pinned), name = from_python(file)](const hub::Progress& progress) {
        return core::find_hub_file(model, name, progress);
      });
  return path ? nb::object(to_python(*path)) : nb::none();
}

nb::list model_files(const nb::bytes& model) {
  const auto list = [name = from_python(model)](const hub::Progress& progress) {
    return core::model_files(name, progress);
  };
  nb::list paths;
  for (const auto& path : interruptibly(list)) paths.append(to_python(path));
  return paths;
}

std::string model_checksum(const nb::bytes& file) {
  const std::string path = from_python(file);
  const InRuntime scope;
  return core::model_checksum(path);
}

}  // namespace

void define_files(nb::module_& module) {
  module.def("pin", &pin);
  module.def("find_hub_file", &find_hub_file);
  module.def("model_files", &model_files);
  module.def("model_checksum", &model_checksum);
}

}  // namespace plait::python
