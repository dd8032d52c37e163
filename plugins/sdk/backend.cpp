// A `Backend` behind the C ABI. No exception leaves this file.
#include "plugins/sdk/backend.h"

#include <map>
#include <mutex>

#include "graph/ir/fault.h"
#include "plugins/sdk/compile_plan.h"
#include "plugins/sdk/graph_view.h"
#include "plugins/sdk/plan.h"
#include "plugins/sdk/stream.h"

namespace plait::sdk {
namespace {

struct Library {
  const PlaitHost* host;
  Backend backend;
};

/// Set by the first call, which is from the entry point, and constant from then on.
const Library& library(const Library* first = nullptr) {
  static const Library kLibrary = *first;
  return kLibrary;
}

template <class Args, void (*kFunction)(Args&)>
void guarded(Args* args) noexcept {
  try {
    kFunction(*args);
  } catch (...) {
    report(*library().host, args->status, ir::current_fault());
  }
}

template <class Handle, class Object>
Handle* hand_over(std::unique_ptr<Object> object) {
  return reinterpret_cast<Handle*>(object.release());
}

template <class Handle, class Object>
void release(Handle* handle) noexcept {
  const std::unique_ptr<Object> object(reinterpret_cast<Object*>(handle));
}

const Plan& plan_of(const PlaitProgram* program) { return *reinterpret_cast<const Plan*>(program); }

using SharedDevice = std::shared_ptr<Device>;

/// Null for one that works on host memory.
Device* device_of(PlaitDevice* device) {
  return device != nullptr ? reinterpret_cast<SharedDevice*>(device)->get() : nullptr;
}

/// So that all of a process's models share programs and can exchange tensors.
SharedDevice shared_device(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<Device>> open;
  const auto keep_first = [&](const SharedDevice& device) {
    const std::lock_guard lock(mutex);
    if (SharedDevice first = open[name].lock()) return first;
    open[name] = device;
    return device;
  };
  const SharedDevice device = keep_first(nullptr);
  return device ? device : keep_first(library().backend.open(name));
}

void list_devices(PlaitListDevicesArgs& args) {
  const auto may_beat_cpu = library().backend.may_beat_cpu;
  if (args.choosing != 0 && may_beat_cpu != nullptr && !may_beat_cpu()) return;
  for (const DeviceEntry& device : library().backend.devices()) {
    args.add(args.context, device.name.c_str(), device.description.c_str(),
             device.available ? 1 : 0, device.preference);
  }
}

void open_device(PlaitOpenDeviceArgs& args) {
  args.device = nullptr;
  args.memory = PLAIT_MEMORY_HOST;
  if (library().backend.open == nullptr) return;
  args.device = hand_over<PlaitDevice>(std::make_unique<SharedDevice>(shared_device(args.name)));
  args.memory = PLAIT_MEMORY_EITHER;
}

void allocate(PlaitAllocateArgs& args) {
  auto memory = std::make_unique<ir::Bytes>(device_of(args.device)->allocate(args.bytes));
  args.buffer = {const_cast<std::byte*>(memory->get()), 0, PLAIT_MEMORY_DEVICE};
  args.hold = {memory.release(), release<void, ir::Bytes>};
}

void copy(PlaitCopyArgs& args) {
  Device& device = *device_of(args.device);
  const bool upwards = args.from.memory == PLAIT_MEMORY_HOST;
  device.check_address(address_of(upwards ? args.to : args.from), args.bytes);
  if (upwards) return device.write(address_of(args.to), {address_of(args.from), args.bytes});
  device.read({address_of(args.to), args.bytes}, address_of(args.from));
}

void measure_peak(PlaitMeasurePeakArgs& args) {
  const auto measure = library().backend.measure_peak;
  static const double kPeak = measure != nullptr ? measure() : 0;
  args.flops = kPeak * args.threads;
}

void claim(PlaitClaimArgs& args) {
  const auto borrow = [&](std::size_t value) {
    return ir::Bytes(ir::Bytes(), static_cast<const std::byte*>(args.graph->values[value]->data));
  };
  const ir::Graph graph = read_graph(*args.graph, borrow, [&](std::size_t node) {
    args.decline(args.context, node, "the plugin does not know this operator or its types");
  });
  const Device* device = device_of(args.device);
  for (std::size_t i = 0; i < args.graph->node_count; ++i) {
    const ir::Node* node = graph.producer(args.graph->nodes[i]->outputs[0]);
    if (node == nullptr) continue;
    const std::string reason =
        device != nullptr ? device->decline(graph, *node) : library().backend.decline(graph, *node);
    if (!reason.empty()) args.decline(args.context, i, reason.c_str());
  }
}

void compile(PlaitCompileArgs& args) {
  args.program =
      hand_over<PlaitProgram>(compile_plan(library().backend, device_of(args.device), args));
}

void restore(PlaitRestoreArgs& args) {
  args.program = hand_over<PlaitProgram>(restore_plan(library().backend, args));
}

void describe(PlaitDescribeArgs& args) {
  const Plan& plan = plan_of(args.program);
  for (const PlannedStep& step : plan.steps) {
    args.add_step(args.context, step.node.c_str(), step.kernel_name.c_str());
  }
  args.add_text(args.context, plan.report.c_str());
}

void weigh(PlaitWeighArgs& args) { args.load = plan_of(args.program).load(args.symbols); }

void create_stream(PlaitCreateStreamArgs& args) {
  args.stream = hand_over<PlaitStream>(
      std::make_unique<Stream>(*library().host, plan_of(args.program), ThreadPool(args.pool)));
}

void submit(PlaitSubmitArgs* args) noexcept {
  reinterpret_cast<Stream*>(args->stream)->run({args->members, args->member_count}, args->tracer);
}

constexpr PlaitPlugin kPlugin{
    .size = sizeof(PlaitPlugin),
    .abi_version = PLAIT_ABI_VERSION,
    .list_devices = guarded<PlaitListDevicesArgs, list_devices>,
    .open_device = guarded<PlaitOpenDeviceArgs, open_device>,
    .release_device = release<PlaitDevice, SharedDevice>,
    .claim = guarded<PlaitClaimArgs, claim>,
    .compile = guarded<PlaitCompileArgs, compile>,
    .release_program = release<PlaitProgram, Plan>,
    .create_stream = guarded<PlaitCreateStreamArgs, create_stream>,
    .release_stream = release<PlaitStream, Stream>,
    .submit = submit,
    .describe = guarded<PlaitDescribeArgs, describe>,
    .weigh = guarded<PlaitWeighArgs, weigh>,

    .allocate = guarded<PlaitAllocateArgs, allocate>,
    .copy = guarded<PlaitCopyArgs, copy>,
    .measure_peak = guarded<PlaitMeasurePeakArgs, measure_peak>,
};

}  // namespace

const PlaitPlugin* export_backend(const PlaitHost* host, const Backend& backend) {
  const Library first{host, backend};
  library(&first);
  static const PlaitPlugin kTable = [&] {
    PlaitPlugin table = kPlugin;
    if (backend.prepare != nullptr) table.restore = guarded<PlaitRestoreArgs, restore>;
    return table;
  }();
  return &kTable;
}

}  // namespace plait::sdk
