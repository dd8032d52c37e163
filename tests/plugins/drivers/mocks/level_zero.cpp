// A Level Zero driver with one GPU, over OpenCL, for the real loader: devices, memory and modules.
#include "tests/plugins/drivers/mocks/level_zero.h"

#include <unistd.h>

#include <cstring>

namespace plait::mock::level_zero {

const Engine& engine() {
  static const Engine kEngine = [] {
    Engine found;
    std::array<cl_platform_id, 8> platforms{};
    cl_uint count = 0;
    clGetPlatformIDs(platforms.size(), platforms.data(), &count);
    for (cl_uint i = 0; i < count && found.device == nullptr; ++i)
      clGetDeviceIDs(platforms.at(i), CL_DEVICE_TYPE_CPU, 1, &found.device, nullptr);
    require(found.device != nullptr, "the mock needs an OpenCL device");
    found.context = clCreateContext(nullptr, 1, &found.device, nullptr, nullptr, nullptr);
    found.queue = clCreateCommandQueueWithProperties(found.context, found.device, nullptr, nullptr);
    return found;
  }();
  return kEngine;
}

namespace {

struct Log : Object {
  Log() : Object("a build log") {}
  std::string text;
};

/// The loader reads and writes the first words behind such a handle.
template <class Handle>
void list_one(std::uint32_t* count, Handle* handles) {
  static std::array<void*, 8> object;
  *count = 1;
  if (handles != nullptr) *handles = reinterpret_cast<Handle>(&object);
}

void give_text(const std::string& text, std::size_t bytes, std::size_t* size, void* room) {
  if (room != nullptr) std::memcpy(room, text.c_str(), std::min(*size, bytes));
  *size = bytes;
}

ze_result_t allocate(ze_context_handle_t context, std::size_t bytes, bool is_pinned,
                     void** address) {
  if (bytes > Memory::kMostBytes) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  ++as<Context>(context).users;
  *address = reinterpret_cast<void*>(create<Memory>(address, bytes, 0, is_pinned).start);
  return ZE_RESULT_SUCCESS;
}

ze_result_t build(ze_context_handle_t context, ze_device_handle_t /*device*/,
                  const ze_module_desc_t* wanted, ze_module_handle_t* module,
                  ze_module_build_log_handle_t* log) {
  constexpr std::string_view kNative = "// native\n";
  std::string text(reinterpret_cast<const char*>(wanted->pInputModule), wanted->inputSize);
  if (text.starts_with("\x03\x02\x23\x07")) {
    create<Log>(log).text = "the mock cannot run real SPIR-V";
    return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  }
  require(text.starts_with(kNative) == (wanted->format == ZE_MODULE_FORMAT_NATIVE),
          "a module must have the format that it states");
  require(std::strstr(wanted->pBuildFlags, "-ze-fp32-correctly-rounded-divide-sqrt") != nullptr,
          "unless it is asked for, division multiplies by a reciprocal");
  if (!text.starts_with(kNative)) text.insert(0, kNative);
  // Kept until the process ends, like the engine.
  static auto& programs = *std::make_unique<std::map<std::string, cl_program>>().release();
  cl_program& program = programs[text];
  const char* start = text.c_str();
  if (program == nullptr) {
    program = clCreateProgramWithSource(engine().context, 1, &start, nullptr, nullptr);
    clBuildProgram(program, 0, nullptr, "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt",
                   nullptr, nullptr);
  }
  std::array<char, 1 << 14> report{};
  cl_build_status status = CL_BUILD_ERROR;
  clGetProgramBuildInfo(program, engine().device, CL_PROGRAM_BUILD_LOG, report.size() - 1,
                        report.data(), nullptr);
  clGetProgramBuildInfo(program, engine().device, CL_PROGRAM_BUILD_STATUS, sizeof(status), &status,
                        nullptr);
  create<Log>(log).text = report.data();
  if (status != CL_BUILD_SUCCESS) return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  Module& made = create<Module>(module, context);
  made.text = text;
  made.program = program;
  return ZE_RESULT_SUCCESS;
}

}  // namespace
}  // namespace plait::mock::level_zero

using namespace plait::mock;
using namespace plait::mock::level_zero;

MOCK_TABLE(Global, global) {
  // The loader never asks again after a failure here.
  table.pfnInit = [](ze_init_flags_t) { return ZE_RESULT_SUCCESS; };
}

MOCK_TABLE(Driver, driver) {
  table.pfnGet = [](std::uint32_t* count, ze_driver_handle_t* drivers) {
    list_one(count, drivers);
    return ZE_RESULT_SUCCESS;
  };
  provide(table.pfnGetApiVersion, "zeDriverGetApiVersion", [](auto, ze_api_version_t* version) {
    *version = ze_api_version_t(ZE_MAKE_VERSION(1, control().api_version));
  });
  provide(table.pfnGetProperties, "zeDriverGetProperties",
          [](auto, ze_driver_properties_t* properties) { properties->driverVersion = 1; });
}

MOCK_TABLE(Device, device) {
  provide(table.pfnGet, "zeDeviceGet", [](auto, std::uint32_t* count, ze_device_handle_t* devices) {
    list_one(count, devices);
  });
  provide(table.pfnGetProperties, "zeDeviceGetProperties",
          [](auto, ze_device_properties_t* properties) {
            require(properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
                    "a structure must state its type");
            properties->type = ZE_DEVICE_TYPE_GPU;
            properties->deviceId = 0x56a0;  // An Arc A770, for the real ocloc.

            properties->maxMemAllocSize = Memory::kMostBytes;
            properties->numSlices = properties->numSubslicesPerSlice = 2;
            std::strcpy(properties->name, "A mock for a GPU");
          });
  provide(table.pfnGetModuleProperties, "zeDeviceGetModuleProperties",
          [](auto, ze_device_module_properties_t* properties) {
            properties->flags = ZE_DEVICE_MODULE_FLAG_FP64;
          });
  provide(table.pfnGetMemoryProperties, "zeDeviceGetMemoryProperties",
          [](auto, std::uint32_t* count, ze_device_memory_properties_t* memories) {
            *count = 1;
            if (memories != nullptr) memories->totalSize = Memory::kCapacity;
          });
  // The first group can only copy.
  provide(table.pfnGetCommandQueueGroupProperties, "zeDeviceGetCommandQueueGroupProperties",
          [](auto, std::uint32_t* count, ze_command_queue_group_properties_t* groups) {
            *count = 2;
            if (groups == nullptr) return;
            groups[0].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
            groups[1].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                              ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
          });
}

MOCK_TABLE(Context, context) {
  provide(table.pfnCreate, "zeContextCreate",
          [](auto, auto, ze_context_handle_t* context) { create<Context>(context); });
  provide_destroy<Context>(table.pfnDestroy, "zeContextDestroy");
}

MOCK_TABLE(Mem, mem) {
  provide(table.pfnAllocDevice, "zeMemAllocDevice",
          [](auto context, auto, std::size_t bytes, auto, auto, void** address) {
            return allocate(context, bytes, false, address);
          });
  provide(table.pfnAllocHost, "zeMemAllocHost",
          [](auto context, auto, std::size_t bytes, auto, void** address) {
            return allocate(context, bytes, true, address);
          });
  provide<true>(table.pfnFree, "zeMemFree", [](auto context, void* address) {
    Memory::free(number(address));
    --as<Context>(context).users;
  });
}

MOCK_TABLE(Module, module) {
  provide(table.pfnCreate, "zeModuleCreate", [](auto... arguments) { return build(arguments...); });
  provide_destroy<Module>(table.pfnDestroy, "zeModuleDestroy");
  provide(table.pfnGetNativeBinary, "zeModuleGetNativeBinary",
          [](auto module, std::size_t* size, std::uint8_t* binary) {
            const std::string& text = as<Module>(module).text;
            give_text(text, text.size(), size, binary);
          });
}

MOCK_TABLE(ModuleBuildLog, module_build_log) {
  provide_destroy<Log>(table.pfnDestroy, "zeModuleBuildLogDestroy");
  provide(table.pfnGetString, "zeModuleBuildLogGetString",
          [](auto log, std::size_t* size, char* room) {
            const std::string& text = as<Log>(log).text;
            give_text(text, text.size() + 1, size, room);
          });
}

MOCK_TABLE(Kernel, kernel) {
  provide(table.pfnCreate, "zeKernelCreate",
          [](auto module, const ze_kernel_desc_t* wanted, ze_kernel_handle_t* handle) {
            Kernel& kernel = create<Kernel>(handle, module);
            kernel.handle = clCreateKernel(kernel.module->program, wanted->pKernelName, nullptr);
            require(kernel.handle != nullptr, "a kernel must be in its module");
          });
  provide_destroy<Kernel>(table.pfnDestroy, "zeKernelDestroy");
  provide(table.pfnSetGroupSize, "zeKernelSetGroupSize",
          [](auto kernel, auto x, auto y, auto z) { as<Kernel>(kernel).group_size = x * y * z; });
  provide(table.pfnSetArgumentValue, "zeKernelSetArgumentValue",
          [](auto kernel, std::uint32_t index, std::size_t bytes, const void* value) {
            require(bytes == sizeof(std::uintptr_t), "an argument must have its parameter's size");
            std::uintptr_t& argument = as<Kernel>(kernel).arguments[index] = 0;
            if (value != nullptr) std::memcpy(&argument, value, bytes);
            // Each kernel's first parameter is a buffer.
            require(index > 0 || value == nullptr || argument != 0,
                    "a null buffer must be given as no value");
          });
}
