#include "plait/core.h"

#include "graph/onnx/import.h"
#include "kernels/reference/evaluate.h"
#include "runtime/core/compile.h"
#include "runtime/core/status.h"
#include "runtime/hub/hub.h"

namespace plait {

Core::Core() : plugins_(core::translating([] { return std::make_shared<core::Plugins>(); })) {}

std::vector<DeviceInfo> Core::devices() const { return plugins_->devices(); }

Model Core::compile(const std::string& model, const CompileOptions& options) const {
  return core::translating([&] {
    // A wrong device is reported before any download.
    plugins_->open(options.device);
    return core::compile_graph(onnx::import_model(hub::resolve(model), reference::evaluate),
                               options, *plugins_);
  });
}

Model Core::compile_bytes(std::span<const std::byte> model, const CompileOptions& options) const {
  return core::translating([&] {
    const std::string_view bytes(reinterpret_cast<const char*>(model.data()), model.size());
    return core::compile_graph(onnx::import_bytes(bytes, reference::evaluate), options, *plugins_);
  });
}

std::string_view version() noexcept { return PLAIT_VERSION; }

}  // namespace plait
