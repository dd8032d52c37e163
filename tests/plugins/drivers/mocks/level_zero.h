#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#pragma GCC visibility push(default)
#include <ze_ddi.h>
#pragma GCC visibility pop

#include <array>

#include "tests/plugins/drivers/mocks/control.h"

namespace plait::mock::level_zero {

/// The first OpenCL device that is a CPU, which shares the host's addresses.
struct Engine {
  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
};

const Engine& engine();

struct Context : Object {
  Context() : Object("a context") {}
};

struct Module : Object {
  explicit Module(const void* owner) : Object("a module"), context(as<Context>(owner)) {}
  Use<Context> context;
  std::string text;
  cl_program program = nullptr;
};

struct Kernel : Object {
  explicit Kernel(const void* owner) : Object("a kernel"), module(as<Module>(owner)) {}
  ~Kernel() override { clReleaseKernel(handle); }
  Use<Module> module;
  cl_kernel handle = nullptr;
  std::size_t group_size = 0;
  std::map<std::uint32_t, std::uintptr_t> arguments;
};

/// Makes `slot` call `body`, which has no state, or fail. With `kAlways` it does both.
template <bool kAlways = false, class Body, class... Args>
void provide(ze_result_t (*&slot)(Args...), const char* name, Body /*body*/) {
  static const char* const kName = name;
  slot = [](Args... args) {
    constexpr std::array kErrors{ZE_RESULT_SUCCESS, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY,
                                 ZE_RESULT_ERROR_INVALID_ENUMERATION, ZE_RESULT_ERROR_DEVICE_LOST};
    const std::lock_guard lock(control().mutex);
    const Fault fault = fault_of(kName, 0);
    if constexpr (std::is_void_v<decltype(Body()(args...))>) {
      if (fault == Fault::none || kAlways) Body()(args...);
    } else if (fault == Fault::none) {
      return Body()(args...);
    }
    return kErrors[static_cast<int>(fault)];
  };
}

template <class T, class Handle>
void provide_destroy(ze_result_t (*&slot)(Handle), const char* name) {
  provide<true>(slot, name, [](Handle handle) { destroy<T>(handle); });
}

}  // namespace plait::mock::level_zero

/// Defines the function through which the loader gets one of a driver's tables.
#define MOCK_TABLE(Name, name)                                                              \
  static void fill(ze_##name##_dditable_t& table);                                          \
  ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t, ze_##name##_dditable_t* table) { \
    fill(*table);                                                                           \
    return ZE_RESULT_SUCCESS;                                                               \
  }                                                                                         \
  static void fill(ze_##name##_dditable_t& table)
