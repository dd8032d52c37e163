#include "runtime/python/files.h"

#include <nanobind/stl/string.h>

#include <atomic>
#include <chrono>
#include <future>
#include <string>

#include "plait/error.h"
#include "runtime/api/model_lookup.h"
#include "runtime/python/gil.h"

namespace plait::python {
namespace {

namespace nb = nanobind;

std::string from_python(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_python(const std::string& text) { return nb::bytes(text.data(), text.size()); }

/// Runs `fetch(progress)` on a thread of its own, so that Ctrl-C can end its downloads.
template <class Fetch>
auto interruptibly(const std::string& model, const Fetch& fetch) {
  std::atomic<bool> is_interrupted = false;
  const hub::Progress progress = [&](const auto&... /*how_far*/) {
    if (is_interrupted) throw Error(ErrorCode::cancelled, "the download was interrupted");
  };
  auto result = std::async(model.starts_with("hf:") ? std::launch::async : std::launch::deferred,
                           [&] { return fetch(progress); });
  const auto is_running = [&] {
    const WithoutGil released;
    return result.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout;
  };
  while (is_running()) {
    if (PyErr_CheckSignals() == 0) continue;
    is_interrupted = true;
    while (is_running()) continue;
    throw nb::python_error();
  }
  const WithoutGil released;
  return result.get();
}

nb::bytes pin(const nb::bytes& model) {
  return to_python([name = from_python(model)] {
    const WithoutGil released;
    return core::pin_model(name);
  }());
}

hub::ModelPlace locate_model(const nb::bytes& model) {
  const std::string name = from_python(model);
  const WithoutGil released;
  return core::locate_model(name);
}

nb::object find_text_file(const hub::ModelPlace& place, const nb::bytes& file) {
  const std::string name = from_python(file);
  const auto path = interruptibly(place.onnx, [&](const hub::Progress& progress) {
    return core::find_text_file(place, name, progress);
  });
  return path ? nb::object(to_python(*path)) : nb::none();
}

nb::list generator_files(const hub::ModelPlace& place) {
  const auto list = [&](const hub::Progress& progress) {
    return core::generator_files(place, progress);
  };
  nb::list paths;
  for (const auto& path : interruptibly(place.onnx, list)) paths.append(to_python(path));
  return paths;
}

nb::list model_files(const nb::bytes& model) {
  const std::string name = from_python(model);
  const auto list = [&](const hub::Progress& progress) {
    return core::model_files(name, progress);
  };
  nb::list paths;
  for (const auto& path : interruptibly(name, list)) paths.append(to_python(path));
  return paths;
}

std::string model_checksum(const nb::bytes& file) {
  const std::string path = from_python(file);
  const WithoutGil released;
  return core::model_checksum(path);
}

}  // namespace

void define_files(nb::module_& module) {
  module.def("pin", &pin);
  nb::class_<hub::ModelPlace>(module, "ModelPlace")
      .def("label", [](const hub::ModelPlace& self) { return to_python(self.label); })
      .def("onnx", [](const hub::ModelPlace& self) { return to_python(self.onnx); })
      .def("generator_files", &generator_files)
      .def("find", &find_text_file);
  module.def("locate_model", &locate_model);
  module.def("model_files", &model_files);
  module.def("model_checksum", &model_checksum);
}

}  // namespace plait::python
