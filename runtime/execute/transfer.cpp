#include "runtime/execute/transfer.h"

#include <cstring>

#include "base/fault.h"
#include "runtime/execute/packing.h"

namespace plait::core {
namespace {

std::shared_ptr<const Device> holder(const Plugins& plugins, std::string_view name) {
  std::shared_ptr<const Device> device = plugins.open(std::string(name));
  if (device->memory() != PLAIT_MEMORY_EITHER) {
    base::fail(base::Code::invalid_argument, "device '", name, "' cannot hold tensors");
  }
  return device;
}

}  // namespace

void transfer(const Plugins& plugins, Tensor& to, const Tensor& from) {
  if (to.device().empty() && from.device().empty()) {
    if (from.size() > 0) std::memcpy(to.data(), from.data(), from.byte_size());
  } else if (to.device().empty() || from.device().empty()) {
    holder(plugins, to.device().empty() ? from.device() : to.device())
        ->copy(buffer_of(to), buffer_of(from), from.byte_size());
  } else {
    transfer(plugins, to, copy_to(plugins, from, "cpu", base::Use::uncounted));
  }
}

Tensor copy_to(const Plugins& plugins, const Tensor& tensor, const std::string& device,
               base::Use use) {
  if (tensor.kind() != Tensor::Kind::dense) {
    base::fail(base::Code::invalid_argument, "only a dense tensor can be copied between devices");
  }
  Tensor copy;
  if (device == "cpu") {
    copy = uninitialised(tensor.type(), tensor.shape(), use);
  } else {
    const std::shared_ptr<const Device> target = holder(plugins, device);
    const auto memory = std::make_shared<const DeviceBuffer>(target, tensor.byte_size());
    copy = Tensor::wrap_device(target->name(), tensor.type(), tensor.shape(),
                               static_cast<std::byte*>(memory->get().handle) + memory->get().offset,
                               tensor.byte_size(), memory);
  }
  transfer(plugins, copy, tensor);
  return copy;
}

}  // namespace plait::core
