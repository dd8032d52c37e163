#include "plugins/opencl/api.h"

#include "base/fault.h"

namespace plait::opencl {

void check(const char* function, cl_int status) {
  if (status == CL_SUCCESS) return;
  const std::string call = base::str(function, " gave OpenCL error ", status);
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
      base::fail(base::Code::out_of_memory, "out of device memory (", call, ")");
    case CL_OUT_OF_HOST_MEMORY: base::fail(base::Code::out_of_memory, "out of memory (", call, ")");
    case CL_OUT_OF_RESOURCES:
      base::fail(base::Code::out_of_memory, "the device is out of resources (", call, ")");
    // OpenCL has no error for it. These are what a queue gives once its device has been reset.
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_INVALID_COMMAND_QUEUE:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
      base::fail(base::Code::unavailable, "the device is lost (", call, ")");
    default: base::fail(base::Code::internal, call);
  }
}

const Api& cl() {
  static const Api kApi;
  return kApi;
}

}  // namespace plait::opencl
