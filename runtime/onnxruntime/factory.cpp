// The two functions by which ONNX Runtime loads an execution provider.
#include <memory>
#include <span>
#include <string>

#include "base/fault.h"
#include "plait/c_api.h"
#include "runtime/onnxruntime/provider.h"

namespace plait::onnxruntime {
namespace {

/// Tensors enter and leave in the host's memory on any of Plait's devices, so it offers the CPU.
OrtStatus* offer_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices, std::size_t count,
                     OrtEpDevice** offered, std::size_t room, std::size_t* offered_count) noexcept {
  *offered_count = 0;
  for (const OrtHardwareDevice* device : std::span(devices, room > 0 ? count : 0)) {
    if (Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    *offered_count = 1;
    return Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offered);
  }
  return nullptr;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{.ort_version_supported = ORT_API_VERSION};
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Plait"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept -> std::uint32_t { return 0; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return plait_version(); };
  factory.GetSupportedDevices = offer_cpu;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, std::size_t,
                        const OrtSessionOptions* session, const OrtLogger* logger,
                        OrtEp** made) noexcept {
    return guarded([&] { *made = std::make_unique<Provider>(session, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    const std::unique_ptr<Provider> owned(static_cast<Provider*>(provider));
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** made) noexcept -> OrtStatus* {
    *made = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** made) noexcept -> OrtStatus* {
    *made = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace plait::onnxruntime

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" PLAIT_API OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                                  const OrtLogger* /*logger*/,
                                                  OrtEpFactory** factories, std::size_t room,
                                                  std::size_t* count) noexcept {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message =
        plait::base::str("Plait's execution provider needs ONNX Runtime 1.", ORT_API_VERSION,
                         " or later, and this is ", base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  return plait::onnxruntime::guarded([&] {
    *count = 0;
    if (room == 0) return;
    factories[0] = std::make_unique<OrtEpFactory>(plait::onnxruntime::make_factory()).release();
    *count = 1;
  });
}

extern "C" PLAIT_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  const std::unique_ptr<OrtEpFactory> owned(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
