#include "runtime/core/device.h"

#include <algorithm>

#include "plugins/sdk/graph_view.h"
#include "runtime/core/status.h"

namespace plait::core {

Device::Device(const PlaitPlugin& plugin, std::string name)
    : plugin_(plugin), name_(std::move(name)) {
  const auto opened = call(plugin_.open_device, {.name = name_.c_str()});
  handle_ = opened.device;
  has_own_memory_ = opened.memory != PLAIT_MEMORY_HOST;
  if (has_own_memory_ && (!plugin_.allocate || !plugin_.release_buffer || !plugin_.copy)) {
    plugin_.release_device(handle_);
    ir::fail(ir::Code::unavailable, "device '", name_,
             "' has its own memory, but its plugin cannot allocate, release and copy buffers");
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

DeviceBuffer::DeviceBuffer(const Device& device, std::size_t bytes)
    : device_(device),
      buffer_(call(device.plugin().allocate,
                   {.device = device.handle(), .bytes = std::max<std::size_t>(bytes, 1)})
                  .buffer) {}

DeviceBuffer::~DeviceBuffer() { device_.plugin().release_buffer(device_.handle(), buffer_); }

}  // namespace plait::core
