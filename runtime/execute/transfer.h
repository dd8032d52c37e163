// Users' tensors that lie in a device's memory.
#pragma once

#include <string>

#include "base/charge.h"
#include "plait/tensor.h"
#include "runtime/loader/plugins.h"

namespace plait::core {

inline PlaitBuffer buffer_of(const Tensor& tensor) {
  return {const_cast<void*>(tensor.data()), 0,
          tensor.device().empty() ? PLAIT_MEMORY_HOST : PLAIT_MEMORY_DEVICE};
}

/// Copies the elements of one dense tensor to another of its size, wherever the two are.
void transfer(const Plugins& plugins, Tensor& to, const Tensor& from);

/// As `Core::copy`. `use` is that of a copy on the host.
Tensor copy_to(const Plugins& plugins, const Tensor& tensor, const std::string& device,
               base::Use use);

/// Whether the tensor is on the host, or on `device`, which may be null.
inline bool is_within_reach(const Tensor& tensor, const Device* device) {
  return tensor.device().empty() || (device != nullptr && device->memory() == PLAIT_MEMORY_EITHER &&
                                     (device->name() == tensor.device() ||
                                      device->name() == std::string(tensor.device()) + ":0"));
}

inline void bring_within_reach(const Plugins& plugins, Tensor& tensor, const Device* device) {
  if (!is_within_reach(tensor, device))
    tensor = copy_to(plugins, tensor, "cpu", base::Use::uncounted);
}

}  // namespace plait::core
