#include "plugins/cuda/libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "base/fault.h"
#include "plugins/cuda/context.h"

namespace plait::cuda {
namespace {

namespace fs = std::filesystem;

// CUDA 13 dropped the devices below this.
constexpr int kLeastCapabilityOf13 = 75;

/// The folders nvidia/*/lib, if this plugin was installed by pip.
std::vector<fs::path> pip_folders() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&pip_folders), &own);
  std::error_code ignored;
  // It lies in plait/lib/plait. Anyone might own a folder that far above another installation.
  const fs::path packages =
      fs::canonical(fs::path(own.dli_fname).parent_path() / "../../..", ignored);
  std::vector<fs::path> folders;
  if (packages.filename() != "site-packages" && packages.filename() != "dist-packages")
    return folders;
  for (const fs::directory_entry& package : fs::directory_iterator(packages / "nvidia", ignored))
    folders.push_back(package.path() / "lib");
  std::ranges::sort(folders);
  return folders;
}

gpu::Library first_of(std::string_view name, const std::vector<int>& versions) {
  std::vector<fs::path> folders = pip_folders();
  folders.insert(folders.begin(), "");
  folders.emplace_back("/usr/local/cuda/lib64");
  std::vector<std::string> files;
  for (const fs::path& folder : folders) {
    for (const int version : versions)
      files.push_back(folder / base::str("lib", name, ".so.", version));
  }
  return gpu::Library(files);
}

bool has_device_below(int capability) {
  int count = 0;
  cu().cuDeviceGetCount(&count);
  for (int i = 0; i < count; ++i) {
    CUdevice device = 0;
    cu().cuDeviceGet(&device, i);
    if (capability_of(device) < capability) return true;
  }
  return false;
}

}  // namespace

gpu::Library toolkit_library(std::string_view name) {
  int version = 0;
  cu().cuDriverGetVersion(&version);
  const int latest = version / 1000;
  if (latest >= 13 && has_device_below(kLeastCapabilityOf13)) {
    try {
      return first_of(name, {12});
    } catch (const gpu::MissingLibrary&) {
      // A later one still serves the machine's other devices.
    }
  }
  return first_of(name, {latest, latest - 1});
}

gpu::Library cudnn_library() { return first_of("cudnn", {9}); }

}  // namespace plait::cuda
