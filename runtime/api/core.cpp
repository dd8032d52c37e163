#include "plait/core.h"

#include "graph/onnx/files/kept_model.h"
#include "graph/onnx/files/model_files.h"
#include "graph/onnx/import.h"
#include "kernels/reference/evaluate.h"
#include "runtime/api/compiled_model.h"
#include "runtime/cache/cache_key.h"
#include "runtime/execute/transfer.h"
#include "runtime/hub/hub.h"
#include "runtime/loader/operators.h"
#include "runtime/process/process.h"
#include "runtime/process/status.h"

namespace plait {

namespace {

onnx::ImportOptions import_options(const CompileOptions& options, const core::Plugins& plugins) {
  onnx::ImportOptions result{.outputs = options.outputs, .custom = core::custom_operators(plugins)};
  for (const auto& [name, range] : options.dimensions) {
    if (range.least < 0 || range.least > range.most) {
      base::fail(base::Code::invalid_argument, "dimension '", name, "' cannot be from ",
                 range.least, " to ", range.most);
    }
    result.bounds[name] = {range.least, range.most};
  }
  return result;
}

onnx::Reimport reimport_of(std::shared_ptr<onnx::KeptModel> model, onnx::ImportOptions options) {
  model->confirm();
  return [model = std::move(model), options = std::move(options)](const onnx::Departure& departure,
                                                                  bool shapes_only) {
    onnx::ImportOptions changed = options;
    changed.departure = departure;
    changed.shapes_only = shapes_only;
    return onnx::import_again(*model, reference::evaluate, changed);
  };
}

}  // namespace

Core::Core() : plugins_(core::translating([] { return std::make_shared<core::Plugins>(); })) {}

std::vector<DeviceInfo> Core::devices() const {
  return core::translating([&] { return plugins_->devices(); });
}

Model Core::compile(const std::string& model, const CompileOptions& options) const {
  return core::translating([&] {
    const core::LoadScope loading;
    // A wrong device is reported before any download.
    plugins_->open_all(options.device);
    const onnx::ImportOptions wanted = import_options(options, *plugins_);
    const std::filesystem::path file = hub::resolve(model);
    const auto kept = onnx::KeptModel::of_file(file);
    return core::compile_source(
        {[&] { return onnx::model_checksum(file); },
         [&] { return onnx::import_model(file, reference::evaluate, wanted); }, file,
         [&] { return reimport_of(kept, wanted); }},
        options, *plugins_);
  });
}

Model Core::compile_bytes(std::span<const std::byte> model, const CompileOptions& options) const {
  return core::translating([&] {
    const std::string_view bytes(reinterpret_cast<const char*>(model.data()), model.size());
    const onnx::ImportOptions wanted = import_options(options, *plugins_);
    return core::compile_source(
        {[&] { return core::content_digest_of_bytes(bytes); },
         [&] { return onnx::import_bytes(bytes, reference::evaluate, wanted); },
         {},
         [&] { return reimport_of(onnx::KeptModel::of_bytes(bytes), wanted); }},
        options, *plugins_);
  });
}

Tensor Core::copy(const Tensor& tensor, const std::string& device) const {
  return core::translating([&] {
    // It may be inside a driver, as a load may.
    const core::LoadScope copying;
    return core::copy_to(*plugins_, tensor, device, base::Use::uncounted);
  });
}

std::string_view version() noexcept { return PLAIT_VERSION; }

}  // namespace plait
