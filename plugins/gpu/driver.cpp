#include "plugins/gpu/driver.h"

#include <glob.h>

#include <cstdlib>

#include "plugins/gpu/device.h"
#include "plugins/gpu/library.h"

namespace plait::gpu {
namespace {

/// Set by the first call, which is from the entry point.
const Vendor& vendor(const Vendor* first = nullptr) {
  static const Vendor kVendor = *first;
  return kVendor;
}

std::vector<sdk::DeviceEntry> devices() try {
  std::vector<sdk::DeviceEntry> entries;
  for (const auto& [description, preference, obstacle] : vendor().find()) {
    entries.push_back({base::str(vendor().name, ":", entries.size()),
                       obstacle.empty() ? description : description + ": " + obstacle,
                       obstacle.empty(), preference});
  }
  if (entries.empty()) base::fail(base::Code::unavailable, "the driver has no device");
  return entries;
} catch (const base::Fault& fault) {
  return {{vendor().name, fault.what(), false}};
}

sdk::Backend open(const std::string& name) {
  return Device::open(vendor().open(std::stoul(name.substr(name.find(':') + 1))));
}

}  // namespace

sdk::GroupLimits Driver::limits() const {
  const char* exact = secure_getenv("PLAIT_EXACT_BUFFERS");
  // A GPU needs thousands of rows to fill its compute units. A convolution's are pixels.
  return {
      .rows = 1 << 20, .bytes = 256 << 20, .has_exact_buffers = exact != nullptr && *exact == '1'};
}

const PlaitPlugin* export_vendor(const PlaitHost* host, const Vendor& given) {
  return sdk::export_plugin(
      host, {.devices = devices, .open = open, .may_beat_cpu = vendor(&given).may_beat_cpu});
}

bool has_gpu_files() {
  glob_t found{};
  const int result =
      glob("/dev/{dri/renderD*,nvidiactl,kfd,dxg,mali*,kgsl*}", GLOB_BRACE, nullptr, &found);
  globfree(&found);
  return result == 0;
}

void fail_build(const Source& source, const std::string& log) {
  base::fail(base::Code::internal, "the kernel ", source.entry, " did not build:\n", log.c_str());
}

}  // namespace plait::gpu
