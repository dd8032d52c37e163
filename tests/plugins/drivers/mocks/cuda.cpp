// libcuda's two devices, with their contexts and memory.
#include <unistd.h>

#include <cstring>

#include "tests/plugins/drivers/mocks/cuda.h"

namespace plait::mock::cuda {
namespace {

constexpr int kDevices = 2;

struct Driver {
  pid_t process = 0;
  std::array<CUcontext, kDevices> primary{};
};

Driver& driver() {
  static Driver state;
  return state;
}

/// Plain, since it is used at exit too.
struct ContextStack {
  bool empty() const { return depth == 0; }
  CUcontext back() const { return contexts.at(depth - 1); }
  std::array<CUcontext, 8> contexts;
  int depth;
};

ContextStack& context_stack() {
  thread_local ContextStack stack{};
  return stack;
}

CUresult allocate(const char* name, std::uintptr_t* address, std::size_t bytes, bool is_pinned) {
  return call(name, [&] {
    if (thread_is_capturing()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (bytes > Memory::kMostBytes) return CUDA_ERROR_OUT_OF_MEMORY;
    void* handle = nullptr;
    *address = create<Memory>(&handle, bytes, require_context(), is_pinned).start;
    ++as<Context>(context_stack().back()).users;
    return CUDA_SUCCESS;
  });
}

CUresult release(const char* name, std::uintptr_t address, bool is_pinned) {
  return call(
      name,
      [&] {
        require(is_on_device(address) != is_pinned, "memory must be freed as it was allocated");
        Memory::free(Memory::reachable(address, 0, require_context()).start == address ? address
                                                                                       : 0);
        --as<Context>(context_stack().back()).users;
      },
      true);
}

CUresult copy(const char* name, std::uintptr_t to, std::uintptr_t from, std::size_t bytes,
              CUstream stream, std::array<bool, 2> on_device) {
  return call(name, [&] {
    require(on_device == std::array{is_on_device(to), is_on_device(from)},
            "a copy must go in the direction that its name says");
    require(to + bytes <= from || from + bytes <= to, "the two sides of a copy must not overlap");
    control().copied += bytes;
    enqueue(stream, {[=] { std::memcpy(real(to), real(from), bytes); },
                     {{to, bytes}, {from, bytes}},
                     nullptr,
                     bytes});
  });
}

}  // namespace

bool& thread_is_capturing() {
  thread_local bool capturing = false;
  return capturing;
}

Context& current_context() { return as<Context>(driver().primary[require_context()]); }

void require_init() {
  require(driver().process == getpid(), "cuInit must come first, and not before a fork");
}

int current_device() {
  return context_stack().empty() ? -1 : as<Context>(context_stack().back()).device;
}

int require_context() {
  require(current_device() >= 0, "a context must be current");
  return current_device();
}

}  // namespace plait::mock::cuda

using namespace plait::mock;
using namespace plait::mock::cuda;

CUresult cuInit(unsigned flags) {
  return guard(kErrors, "cuInit", false, [&] {
    require(flags == 0, "cuInit takes no flags");
    if (driver().process == 0) driver().process = getpid();
  });
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == kErrors[1]   ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == kErrors[3] ? "CUDA_ERROR_LAUNCH_FAILED"
                                : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The real NVRTC asks for the driver's private functions.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDriverGetVersion(int* version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&] { *count = kDevices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&] {
    return (*device = ordinal) < kDevices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  return call(__func__, [&] { std::strncpy(name, "A mock for a GPU", length); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  const std::map<int, int> known{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability() / 10},
                                 {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability() % 10},
                                 {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'000'000},
                                 {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 64},
                                 {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4}};
  return call(__func__, [&] { *value = known.at(which); });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  return call(__func__, [&] { *bytes = Memory::kCapacity; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, [&] {
    CUcontext& primary = driver().primary.at(device);
    if (primary == nullptr) create<Context>(&primary, device);
    ++as<Context>(*context = primary).holds;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(
      __func__,
      [&] {
        CUcontext& primary = driver().primary.at(device);
        if (--as<Context>(primary).holds == 0) destroy<Context>(std::exchange(primary, nullptr));
      },
      true);
}

// These two only change the thread's stack, and cannot fail.
CUresult cuCtxPushCurrent(CUcontext context) {
  require(driver().process == getpid(), "a forked child must leave the driver alone");
  context_stack().contexts.at(context_stack().depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  require(!context_stack().empty(), "a pop must follow a push");
  *context = context_stack().back();
  --context_stack().depth;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return allocate(__func__, reinterpret_cast<std::uintptr_t*>(address), bytes, false);
}
CUresult cuMemAllocHost(void** address, std::size_t bytes) {
  return allocate(__func__, reinterpret_cast<std::uintptr_t*>(address), bytes, true);
}
CUresult cuMemFree(CUdeviceptr address) { return release(__func__, address, false); }
CUresult cuMemFreeHost(void* address) { return release(__func__, number(address), true); }

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values,
                                CUdeviceptr address) {
  return call(__func__, [&] {
    const Memory* memory = Memory::holding(address, 1);
    for (unsigned i = 0; memory != nullptr && i < count; ++i) {
      switch (names[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
          *static_cast<unsigned*>(values[i]) =
              is_on_device(address) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          *static_cast<int*>(values[i]) = memory->device;
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
          *static_cast<CUdeviceptr*>(values[i]) = memory->start;
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
          *static_cast<std::size_t*>(values[i]) = memory->bytes;
          break;
        default: violation("the mock lacks this attribute of pointers");
      }
    }
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return copy(__func__, to, number(from), bytes, stream, {true, false});
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(__func__, number(to), from, bytes, stream, {false, true});
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(__func__, to, from, bytes, stream, {true, true});
}
