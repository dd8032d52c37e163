#include "runtime/api/model_lookup.h"

#include "graph/onnx/files/model_files.h"
#include "graph/onnx/import.h"
#include "kernels/reference/evaluate.h"
#include "runtime/process/process.h"
#include "runtime/process/status.h"

namespace plait::core {

namespace fs = std::filesystem;

namespace {

/// A download holds libraries' locks, and one on the hub's cache, which a child must not inherit.
template <class Body>
auto as_load(const Body& body) {
  return translating([&] {
    const LoadScope loading;
    return body();
  });
}

}  // namespace

std::string pin_model(const std::string& model) {
  return as_load([&] { return hub::pin(model); });
}

hub::ModelPlace locate_model(const std::string& model) {
  return as_load([&] { return hub::locate(model); });
}

std::vector<fs::path> generator_files(const hub::ModelPlace& place, const hub::Progress& progress) {
  return as_load([&] { return hub::generator_files(place, progress); });
}

std::optional<fs::path> find_text_file(const hub::ModelPlace& place, const std::string& name,
                                       const hub::Progress& progress) {
  return as_load([&] { return hub::find_text_file(place, name, progress); });
}

std::vector<fs::path> model_files(const std::string& model, const hub::Progress& progress) {
  return as_load([&] { return onnx::files_of_model(hub::resolve(model, progress)); });
}

std::string model_checksum(const fs::path& file) {
  return as_load([&] { return onnx::model_checksum(file); });
}

void check_import(std::string_view model) {
  as_load([&] { return onnx::import_bytes(model, reference::evaluate); });
}

}  // namespace plait::core
