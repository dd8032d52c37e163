#include "runtime/loader/kernel_plugin.h"

#include <cstring>

#include "plugins/sdk/backend/backend.h"
#include "plugins/sdk/executor/stream_executor.h"
#include "runtime/loader/plugin_step.h"
#include "runtime/process/status.h"

namespace plait::core {
namespace {

template <class Extension>
std::vector<const Extension*> find_all(const PlaitExtension* chain, std::uint32_t kind) {
  constexpr int kLongest = 100'000;
  std::vector<const Extension*> found;
  for (int length = 0; chain != nullptr; chain = chain->next) {
    if (++length > kLongest)
      base::fail(base::Code::unavailable, "its chain of extensions has no end");
    if (chain->kind != kind) continue;
    // Once either struct grows, an older one must be copied and filled up with zeros instead.
    if (chain->size < sizeof(Extension))
      base::fail(base::Code::unavailable, "the size of one of its extensions is too small");
    found.push_back(reinterpret_cast<const Extension*>(chain));
  }
  return found;
}

std::vector<const PlaitKernelDevice*> devices_of(const PlaitExtension* chain) {
  return find_all<PlaitKernelDevice>(chain, PLAIT_EXTENSION_KERNEL_DEVICE);
}

sdk::Backend backend_of(const PlaitKernelDevice& device) {
  const auto decline = [&device](const ir::Graph& graph, const ir::Node& node) {
    try {
      return NodeView(graph, node, {&node.output, 1}).decline(device.decline, device.self);
    } catch (const base::Fault&) {
      fail_at(node);
    }
  };
  const auto lower = [&device](ir::Graph graph, const sdk::CompileSettings& /*settings*/) {
    sdk::Lowering lowering(std::move(graph));
    for (const ir::Node& node : lowering.graph().nodes) {
      try {
        node.op == ir::Op::reshape
            ? lowering.alias(node.output, node.inputs[0])
            : add_plugin_step(lowering, {&node, 1}, {node.output}, device.lower, device.self);
      } catch (const base::Fault&) {
        fail_at(node);
      }
    }
    return lowering;
  };
  return {.decline = decline, .lower = lower};
}

void list_devices(PlaitListDevicesArgs* args) {
  for (const PlaitKernelDevice* device : devices_of(args->next)) {
    if (args->choosing != 0 && device->preference <= 0) continue;
    const char* obstacle = device->unavailable != nullptr ? device->unavailable() : nullptr;
    args->add(args->context, device->name, obstacle != nullptr ? obstacle : device->description,
              obstacle == nullptr ? 1 : 0, device->preference);
  }
}

void open_device(PlaitOpenDeviceArgs* args) noexcept try {
  for (const PlaitKernelDevice* device : devices_of(args->next)) {
    if (std::strcmp(device->name, args->name) != 0) continue;
    args->device = sdk::open_backend(backend_of(*device));
    args->memory = PLAIT_MEMORY_HOST;
    return;
  }
  base::fail(base::Code::not_found, "there is no device '", args->name, "'");
} catch (...) {
  sdk::report(host(), args->status, base::current_fault());
}

}  // namespace

std::vector<const PlaitOperator*> operators_of(const PlaitPlugin& plugin) {
  return find_all<PlaitOperator>(plugin.next, PLAIT_EXTENSION_OPERATOR);
}

void supply_executor(PlaitPlugin& plugin) {
  const auto devices = devices_of(plugin.next);
  const auto operators = operators_of(plugin);
  for (const PlaitKernelDevice* device : devices) {
    if (!device->name || !device->description || !device->decline || !device->lower)
      base::fail(base::Code::unavailable, "a device lacks its name, description, decline or lower");
  }
  for (const PlaitOperator* op : operators) {
    if (!op->domain || !op->type || !op->infer || !op->lower)
      base::fail(base::Code::unavailable, "an operator lacks its domain, type, infer or lower");
  }
  if (plugin.list_devices != nullptr || (devices.empty() && operators.empty())) return;
  const PlaitExtension* chain = plugin.next;
  plugin = *sdk::export_plugin(&host(), {});
  plugin.next = chain;
  plugin.list_devices = list_devices;
  plugin.open_device = open_device;
}

const PlaitExtension* kernel_chain(const PlaitPlugin& plugin) {
  return devices_of(plugin.next).empty() ? nullptr : plugin.next;
}

}  // namespace plait::core
