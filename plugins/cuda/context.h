#pragma once

#include <cuda.h>

#include <memory>
#include <string_view>

#include "plugins/gpu/library.h"

namespace plait::cuda {

void check(const char* function, CUresult result);

/// The driver API.
struct Api {
  gpu::Library library{"libcuda.so.1"};
  PLAIT_GPU_FUNCTION(cuInit);
  PLAIT_GPU_FUNCTION(cuGetErrorName);
  PLAIT_GPU_FUNCTION(cuDriverGetVersion);
  PLAIT_GPU_FUNCTION(cuDeviceGetCount);
  PLAIT_GPU_FUNCTION(cuDeviceGet);
  PLAIT_GPU_FUNCTION(cuDeviceGetName);
  PLAIT_GPU_FUNCTION(cuDeviceGetAttribute);
  PLAIT_GPU_FUNCTION(cuDeviceTotalMem);
  PLAIT_GPU_FUNCTION(cuDevicePrimaryCtxRetain);
  PLAIT_GPU_FUNCTION(cuDevicePrimaryCtxRelease);
  PLAIT_GPU_FUNCTION(cuCtxPushCurrent);
  PLAIT_GPU_FUNCTION(cuCtxPopCurrent);
  PLAIT_GPU_FUNCTION(cuMemAlloc);
  PLAIT_GPU_FUNCTION(cuMemFree);
  PLAIT_GPU_FUNCTION(cuMemAllocHost);
  PLAIT_GPU_FUNCTION(cuMemFreeHost);
  PLAIT_GPU_FUNCTION(cuPointerGetAttributes);
  PLAIT_GPU_FUNCTION(cuMemcpyHtoDAsync);
  PLAIT_GPU_FUNCTION(cuMemcpyDtoHAsync);
  PLAIT_GPU_FUNCTION(cuMemcpyDtoDAsync);
  PLAIT_GPU_FUNCTION(cuModuleLoadData);
  PLAIT_GPU_FUNCTION(cuModuleGetFunction);
  PLAIT_GPU_FUNCTION(cuModuleUnload);
  PLAIT_GPU_FUNCTION(cuLaunchKernel);
  PLAIT_GPU_FUNCTION(cuStreamCreate);
  PLAIT_GPU_FUNCTION(cuStreamSynchronize);
  PLAIT_GPU_FUNCTION(cuStreamDestroy);
  PLAIT_GPU_FUNCTION(cuStreamBeginCapture);
  PLAIT_GPU_FUNCTION(cuStreamEndCapture);
  PLAIT_GPU_FUNCTION(cuGraphInstantiateWithFlags);
  PLAIT_GPU_FUNCTION(cuGraphDestroy);
  PLAIT_GPU_FUNCTION(cuGraphLaunch);
  PLAIT_GPU_FUNCTION(cuGraphExecDestroy);
};

/// Throws if there is no driver.
const Api& cu();

/// Such as 90.
int capability_of(CUdevice device);

/// False if PLAIT_CUDA_WITHOUT names it. Where that is not set, it stands for "graphs".
bool is_wanted(std::string_view feature);

/// A hold on a device's primary context, which other libraries of the process use too, so that
/// their tensors are valid here.
class Context {
 public:
  /// Makes the context the thread's while it lives, and then restores what the user had.
  class Current {
   public:
    explicit Current(const Context& context) { cu().cuCtxPushCurrent(context.handle_.get()); }
    ~Current() { pop(); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
  };

  explicit Context(CUdevice device);

  /// As `gpu::own`, for a handle that is released in this context.
  template <class Object, class Release>
  std::shared_ptr<Object> own(Object* handle, Release release) const {
    return gpu::own(handle, [context = handle_, release](Object* held) {
      if (cu().cuCtxPushCurrent.unchecked(context.get()) != CUDA_SUCCESS) return;
      release(held);
      pop();
    });
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) const;

 private:
  static void pop() {
    CUcontext popped = nullptr;
    cu().cuCtxPopCurrent.unchecked(&popped);
  }

  gpu::Owned<CUcontext> handle_;
};

inline CUdeviceptr on_device(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace plait::cuda
