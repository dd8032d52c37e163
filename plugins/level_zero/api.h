#pragma once

#include <ze_api.h>

#include <memory>
#include <string>

#include "plugins/gpu/driver.h"
#include "plugins/gpu/library.h"

namespace plait::level_zero {

// From a later version of the API than Debian's header has.
inline constexpr std::uint32_t kInOrder = 1U << 1, kInOrderVersion = ZE_MAKE_VERSION(1, 7);

void check(const char* function, ze_result_t result);

/// The loader. All of these are in version 1.0 of the API.
struct Api {
  gpu::Library library{"libze_loader.so.1"};
  PLAIT_GPU_FUNCTION(zeInit);
  PLAIT_GPU_FUNCTION(zeDriverGet);
  PLAIT_GPU_FUNCTION(zeDriverGetApiVersion);
  PLAIT_GPU_FUNCTION(zeDriverGetProperties);
  PLAIT_GPU_FUNCTION(zeDeviceGet);
  PLAIT_GPU_FUNCTION(zeDeviceGetProperties);
  PLAIT_GPU_FUNCTION(zeDeviceGetModuleProperties);
  PLAIT_GPU_FUNCTION(zeDeviceGetMemoryProperties);
  PLAIT_GPU_FUNCTION(zeDeviceGetCommandQueueGroupProperties);
  PLAIT_GPU_FUNCTION(zeContextCreate);
  PLAIT_GPU_FUNCTION(zeContextDestroy);
  PLAIT_GPU_FUNCTION(zeMemAllocDevice);
  PLAIT_GPU_FUNCTION(zeMemAllocHost);
  PLAIT_GPU_FUNCTION(zeMemFree);
  PLAIT_GPU_FUNCTION(zeModuleCreate);
  PLAIT_GPU_FUNCTION(zeModuleGetNativeBinary);
  PLAIT_GPU_FUNCTION(zeModuleDestroy);
  PLAIT_GPU_FUNCTION(zeModuleBuildLogGetString);
  PLAIT_GPU_FUNCTION(zeModuleBuildLogDestroy);
  PLAIT_GPU_FUNCTION(zeKernelCreate);
  PLAIT_GPU_FUNCTION(zeKernelSetGroupSize);
  PLAIT_GPU_FUNCTION(zeKernelSetArgumentValue);
  PLAIT_GPU_FUNCTION(zeKernelDestroy);
  PLAIT_GPU_FUNCTION(zeCommandListCreateImmediate);
  PLAIT_GPU_FUNCTION(zeCommandListAppendMemoryCopy);
  PLAIT_GPU_FUNCTION(zeCommandListAppendLaunchKernel);
  PLAIT_GPU_FUNCTION(zeCommandListAppendBarrier);
  PLAIT_GPU_FUNCTION(zeCommandListDestroy);
  PLAIT_GPU_FUNCTION(zeEventPoolCreate);
  PLAIT_GPU_FUNCTION(zeEventPoolDestroy);
  PLAIT_GPU_FUNCTION(zeEventCreate);
  PLAIT_GPU_FUNCTION(zeEventHostSynchronize);
  PLAIT_GPU_FUNCTION(zeEventHostReset);
  PLAIT_GPU_FUNCTION(zeEventDestroy);
};

/// Throws if there is no loader.
const Api& ze();

/// Calls a function that makes a `Handle` in its last argument. The result keeps `parent` alive.
template <class Handle, class Create, class Destroy, class Parent, class... Args>
gpu::Owned<Handle> create(const Create& make, const Destroy& destroy, const Parent& parent,
                          Args... args) {
  Handle handle = nullptr;
  make(parent.get(), args..., &handle);
  return gpu::own(handle, [parent, release = destroy.unchecked](Handle held) { release(held); });
}

struct Context {
  ze_device_handle_t device = nullptr;
  gpu::Owned<ze_context_handle_t> handle;
  /// The group of queues that can run kernels.
  std::uint32_t compute_group = 0;
  bool has_in_order_lists = false;
};

struct Program final : gpu::Program {
  gpu::Owned<ze_module_handle_t> module;
  std::string entry;
  int group_size = 1;
};

std::unique_ptr<gpu::DriverQueue> create_queue(const Context& context);

/// Level Zero takes no source, so Intel's offline compiler makes SPIR-V of it, for the device with
/// that PCI id. Both throw `unavailable` if its library is missing.
std::string to_spirv(const gpu::Source& source, std::uint32_t device_id,
                     const std::string& options);
void require_compiler();

}  // namespace plait::level_zero
