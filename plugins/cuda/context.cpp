#include "plugins/cuda/context.h"

#include <bit>
#include <cstdlib>

#include "base/fault.h"

namespace plait::cuda {

void check(const char* function, CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cu().cuGetErrorName.unchecked(result, &name);
  const std::string call = base::str(
      function, " gave ", name != nullptr ? name : base::str("error ", static_cast<int>(result)));
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      base::fail(base::Code::out_of_memory, "out of device memory (", call, ")");
    // After these, every call in the context fails.
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_UNKNOWN: base::fail(base::Code::unavailable, "the device is lost (", call, ")");
    default: base::fail(base::Code::internal, call);
  }
}

const Api& cu() {
  static const Api kApi;
  return kApi;
}

int capability_of(CUdevice device) {
  int major = 0;
  int minor = 0;
  cu().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  cu().cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return 10 * major + minor;
}

bool is_wanted(std::string_view feature) {
  const char* set = secure_getenv("PLAIT_CUDA_WITHOUT");
  // Capturing a graph fails a cudaDeviceSynchronize on any other thread, such as PyTorch's.
  const std::string_view unwanted = set != nullptr ? set : "graphs";
  return unwanted.find(feature) == std::string_view::npos;
}

Context::Context(CUdevice device) {
  CUcontext context = nullptr;
  cu().cuDevicePrimaryCtxRetain(&context, device);
  handle_ =
      gpu::own(context, [device](CUcontext) { cu().cuDevicePrimaryCtxRelease.unchecked(device); });
}

std::shared_ptr<std::byte> Context::allocate(std::size_t bytes) const {
  const Current current(*this);
  CUdeviceptr address = 0;
  cu().cuMemAlloc(&address, bytes);
  return own(std::bit_cast<std::byte*>(address),
             [](std::byte* held) { cu().cuMemFree.unchecked(on_device(held)); });
}

std::shared_ptr<std::byte> Context::allocate_pinned(std::size_t bytes) const {
  const Current current(*this);
  void* address = nullptr;
  cu().cuMemAllocHost(&address, bytes);
  return own(static_cast<std::byte*>(address), cu().cuMemFreeHost.unchecked);
}

}  // namespace plait::cuda
