// A layer of the ICD loader, between Plait and the real driver, that makes calls fail.
#define CL_TARGET_OPENCL_VERSION 300
#pragma GCC visibility push(default)
#include <CL/cl_layer.h>
#pragma GCC visibility pop
#include <CL/cl_ext.h>

#include <array>
#include <cstring>
#include <map>
#include <tuple>

#include "tests/plugins/drivers/mocks/control.h"

namespace {

using namespace plait::mock;

constexpr std::array kErrors{CL_SUCCESS, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_INVALID_OPERATION,
                             CL_DEVICE_NOT_AVAILABLE};

template <auto kMember, class Result, class... Args>
void intercept(cl_icd_dispatch& table, Result (*next)(Args...), std::string_view function) {
  static const auto kNext = next;
  static const std::string_view kName = function;
  table.*kMember = [](Args... args) -> Result {
    const bool releases = kName.starts_with("clRelease");
    std::unique_lock lock(control().mutex);
    const Fault fault = fault_of(kName, 0);
    const int change = releases                                                ? -1
                       : kName.starts_with("clCreate") && fault == Fault::none ? 1
                                                                               : 0;
    if ((control().alive["an OpenCL object"] += change) == 0)
      control().alive.erase("an OpenCL object");
    lock.unlock();
    if (fault == Fault::none) return kNext(args...);
    // The real device is well, and must not be left running.
    if (releases || kName == "clFinish" || kName == "clEnqueueUnmapMemObject") kNext(args...);
    if constexpr (std::is_pointer_v<Result>) {
      *std::get<sizeof...(Args) - 1>(std::tuple(args...)) = kErrors[static_cast<int>(fault)];
      return nullptr;
    } else {
      // As Intel's driver does.
      if (kName == "clFinish" && kErrors[static_cast<int>(fault)] == CL_DEVICE_NOT_AVAILABLE)
        return CL_OUT_OF_RESOURCES;
      return kErrors[static_cast<int>(fault)];
    }
  };
}

void spoil_sources(cl_icd_dispatch& table) {
  static const auto kNext = table.clCreateProgramWithSource;
  table.clCreateProgramWithSource = [](cl_context context, cl_uint /*count*/, const char** texts,
                                       const std::size_t* /*sizes*/, cl_int* status) {
    const std::string text = source_of(texts[0]);
    const char* start = text.c_str();
    return kNext(context, 1, &start, nullptr, status);
  };
}

/// Devices are numbered in the order of their first launch.
void count_launches(cl_icd_dispatch& table) {
  static const auto kNext = table.clEnqueueNDRangeKernel;
  static const auto kInfo = table.clGetCommandQueueInfo;
  table.clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                                    const std::size_t* first, const std::size_t* items,
                                    const std::size_t* size, auto... rest) {
    static std::map<cl_device_id, int> numbers;
    cl_device_id device = nullptr;
    kInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), static_cast<void*>(&device), nullptr);
    std::unique_lock lock(control().mutex);
    ++control()
          .launches[numbers.try_emplace(device, static_cast<int>(numbers.size())).first->second];
    control().work_groups = *items / *size;
    lock.unlock();
    return kNext(queue, kernel, axes, first, items, size, rest...);
  };
}

/// `kSize` is the place of the size among the function's arguments.
template <auto kMember, std::size_t kSize>
void count_bytes(cl_icd_dispatch& table) {
  static const auto kNext = table.*kMember;
  table.*kMember = [](auto... args) {
    std::unique_lock lock(control().mutex);
    control().copied += std::get<kSize>(std::tuple(args...));
    lock.unlock();
    return kNext(args...);
  };
}

void count_memory(cl_icd_dispatch& table) {
  static const auto kCreate = table.clCreateBuffer;
  static const auto kRelease = table.clReleaseMemObject;
  static auto& sizes = *std::make_unique<std::map<cl_mem, std::size_t>>().release();
  table.clCreateBuffer = [](cl_context context, cl_mem_flags flags, std::size_t bytes,
                            auto... rest) {
    cl_mem buffer = kCreate(context, flags, bytes, rest...);
    if (buffer == nullptr || (flags & CL_MEM_ALLOC_HOST_PTR) != 0) return buffer;
    const std::lock_guard lock(control().mutex);
    control().held += sizes[buffer] = bytes;
    control().most_held = std::max(control().most_held, control().held);
    return buffer;
  };
  table.clReleaseMemObject = [](cl_mem buffer) {
    std::unique_lock lock(control().mutex);
    if (const auto counted = sizes.extract(buffer)) control().held -= counted.mapped();
    lock.unlock();
    return kRelease(buffer);
  };
}

void disguise_platform(cl_icd_dispatch& table) {
  static const auto kNext = table.clGetPlatformInfo;
  table.clGetPlatformInfo = [](cl_platform_id platform, cl_platform_info name, auto... rest) {
    return kNext(
        platform,
        name == CL_PLATFORM_NAME && control().disguises_platform ? CL_PLATFORM_VENDOR : name,
        rest...);
  };
}

/// With the answers of Intel's driver.
void pose_as_intel(cl_icd_dispatch& table) {
  static const auto kNext = table.clGetDeviceInfo;
  table.clGetDeviceInfo = [](cl_device_id device, cl_device_info name, std::size_t room,
                             void* value, std::size_t* size) {
    const std::map<cl_device_info, cl_ulong> numbers{
        {CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU},
        {CL_DEVICE_VENDOR_ID, 0x8086},
        {CL_DEVICE_SINGLE_FP_CONFIG, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN | CL_FP_FMA},
        {CL_DEVICE_MAX_COMPUTE_UNITS, 512},
        {CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL, 16}};
    constexpr char kExtensions[] = "cl_intel_device_attribute_query";
    if (!control().poses_as_intel || (name != CL_DEVICE_EXTENSIONS && !numbers.contains(name)))
      return kNext(device, name, room, value, size);
    if (name != CL_DEVICE_EXTENSIONS) {
      std::memcpy(value, &numbers.at(name), room);
    } else if (value != nullptr) {
      std::memcpy(value, kExtensions, room);
    } else {
      *size = sizeof(kExtensions);
    }
    return CL_SUCCESS;
  };
}

void note_options(cl_icd_dispatch& table) {
  static const auto kNext = table.clBuildProgram;
  table.clBuildProgram = [](cl_program program, cl_uint count, const cl_device_id* devices,
                            const char* options, auto... rest) {
    std::unique_lock lock(control().mutex);
    control().build_options = options;
    lock.unlock();
    return kNext(program, count, devices, options, rest...);
  };
}

}  // namespace

cl_int clGetLayerInfo(cl_layer_info name, std::size_t /*room*/, void* value, std::size_t* size) {
  if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  if (value != nullptr) *static_cast<cl_layer_api_version*>(value) = CL_LAYER_API_VERSION_100;
  if (size != nullptr) *size = sizeof(cl_layer_api_version);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch* next, cl_uint* own_entries,
                   const cl_icd_dispatch** own) {
  static cl_icd_dispatch table;
  *own_entries = std::min<cl_uint>(entries, sizeof(table) / sizeof(void*));
  std::memcpy(&table, next, *own_entries * sizeof(void*));
  *own = &table;
  spoil_sources(table);
  disguise_platform(table);
  pose_as_intel(table);
  note_options(table);
  count_launches(table);
  count_memory(table);
  count_bytes<&cl_icd_dispatch::clEnqueueWriteBuffer, 4>(table);
  count_bytes<&cl_icd_dispatch::clEnqueueReadBuffer, 4>(table);
  count_bytes<&cl_icd_dispatch::clEnqueueCopyBuffer, 5>(table);
#define INTERCEPT(function) intercept<&cl_icd_dispatch::function>(table, table.function, #function)
  INTERCEPT(clGetPlatformIDs);
  INTERCEPT(clGetPlatformInfo);
  INTERCEPT(clGetDeviceIDs);
  INTERCEPT(clGetDeviceInfo);
  INTERCEPT(clCreateContext);
  INTERCEPT(clReleaseContext);
  INTERCEPT(clCreateCommandQueue);
  INTERCEPT(clReleaseCommandQueue);
  INTERCEPT(clCreateBuffer);
  INTERCEPT(clReleaseMemObject);
  INTERCEPT(clCreateProgramWithSource);
  INTERCEPT(clCreateProgramWithBinary);
  INTERCEPT(clBuildProgram);
  INTERCEPT(clGetProgramInfo);
  INTERCEPT(clGetProgramBuildInfo);
  INTERCEPT(clReleaseProgram);
  INTERCEPT(clCreateKernel);
  INTERCEPT(clSetKernelArg);
  INTERCEPT(clReleaseKernel);
  INTERCEPT(clEnqueueMapBuffer);
  INTERCEPT(clEnqueueUnmapMemObject);
  INTERCEPT(clEnqueueWriteBuffer);
  INTERCEPT(clEnqueueReadBuffer);
  INTERCEPT(clEnqueueCopyBuffer);
  INTERCEPT(clEnqueueNDRangeKernel);
  INTERCEPT(clFlush);
  INTERCEPT(clFinish);
  return CL_SUCCESS;
}
