#include "plugins/level_zero/api.h"

#include <array>
#include <cstdio>

namespace plait::level_zero {

void check(const char* function, ze_result_t result) {
  if (result == ZE_RESULT_SUCCESS) return;
  std::array<char, 16> number{};
  std::snprintf(number.data(), number.size(), "%#x", static_cast<unsigned>(result));
  const std::string call = base::str(function, " gave Level Zero error ", number.data());
  switch (result) {
    case ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY:
    case ZE_RESULT_ERROR_UNSUPPORTED_SIZE:
      base::fail(base::Code::out_of_memory, "out of device memory (", call, ")");
    case ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY:
      base::fail(base::Code::out_of_memory, "out of memory (", call, ")");
    case ZE_RESULT_ERROR_DEVICE_LOST:
    case ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET:
      base::fail(base::Code::unavailable, "the device is lost (", call, ")");
    default: base::fail(base::Code::internal, call);
  }
}

const Api& ze() {
  static const Api kApi;
  return kApi;
}

}  // namespace plait::level_zero
