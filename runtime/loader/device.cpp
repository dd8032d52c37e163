#include "runtime/loader/device.h"

#include <algorithm>

#include "plugins/sdk/backend/graph_view.h"
#include "runtime/loader/kernel_plugin.h"
#include "runtime/process/status.h"

namespace plait::core {

Device::Device(const PlaitPlugin& plugin, std::string name)
    : plugin_(plugin), name_(std::move(name)) {
  const auto opened =
      call(plugin_.open_device, {.next = kernel_chain(plugin_), .name = name_.c_str()});
  handle_ = opened.device;
  memory_ = opened.memory;
  if (memory_ < PLAIT_MEMORY_HOST || memory_ > PLAIT_MEMORY_EITHER) {
    plugin_.release_device(handle_);
    base::fail(base::Code::unavailable, "device '", name_, "' has an unknown kind of memory, ",
               memory_, "; it may need a later release of Plait");
  }
  if (memory_ != PLAIT_MEMORY_HOST && (!plugin_.allocate || !plugin_.copy)) {
    plugin_.release_device(handle_);
    base::fail(base::Code::unavailable, "device '", name_,
               "' has its own memory, but its plugin cannot allocate and copy buffers");
  }
}

Device::~Device() { plugin_.release_device(handle_); }

double Device::measure_peak(int threads) const {
  if (plugin_.measure_peak == nullptr) return 0;
  return call(plugin_.measure_peak, {.device = handle_, .threads = threads}).flops;
}

std::vector<std::string> Device::claim(const ir::Graph& graph) const {
  std::vector<std::string> reasons(graph.nodes.size());
  const auto decline = [](void* context, std::size_t node, const char* reason) noexcept {
    auto& list = *static_cast<std::vector<std::string>*>(context);
    if (node < list.size())
      list[node] = reason != nullptr && *reason != '\0' ? reason : "no reason given";
  };
  const sdk::GraphView view(graph);
  call(plugin_.claim,
       {.device = handle_, .graph = view.get(), .context = &reasons, .decline = decline});
  return reasons;
}

void Device::copy(PlaitBuffer to, PlaitBuffer from, std::size_t bytes) const {
  if (bytes > 0) call(plugin_.copy, {.device = handle_, .to = to, .from = from, .bytes = bytes});
}

DeviceBuffer::DeviceBuffer(std::shared_ptr<const Device> device, std::size_t bytes)
    : device_(std::move(device)) {
  const auto allocated =
      call(device_->plugin().allocate,
           {.device = device_->handle(), .bytes = std::max<std::size_t>(bytes, 1)});
  buffer_ = allocated.buffer;
  hold_ = allocated.hold;
}

DeviceBuffer::~DeviceBuffer() { hold_.release(hold_.owner); }

}  // namespace plait::core
