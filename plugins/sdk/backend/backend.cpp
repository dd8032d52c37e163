// A `Backend` behind the C ABI. No exception leaves this file.
#include "plugins/sdk/backend/backend.h"

#include <map>
#include <mutex>

#include "base/fault.h"
#include "plugins/sdk/backend/compile_plan.h"
#include "plugins/sdk/backend/graph_view.h"
#include "plugins/sdk/backend/sharing.h"
#include "plugins/sdk/executor/plan.h"
#include "plugins/sdk/executor/stream_executor.h"

namespace plait::sdk {
namespace {

struct Library {
  const PlaitHost* host;
  Plugin plugin;
};

/// Set by the first call, which is from the entry point, and constant from then on.
const Library& library(const Library* first = nullptr) {
  // Never destroyed, since a program may compile while it exits.
  static const Library* const kLibrary = std::make_unique<Library>(*first).release();
  return *kLibrary;
}

template <class Args, void (*kFunction)(Args&)>
void guarded(Args* args) noexcept {
  try {
    kFunction(*args);
  } catch (...) {
    report(*library().host, args->status, base::current_fault());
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

using SharedBackend = std::shared_ptr<const Backend>;

const Backend& backend_of(PlaitDevice* device) {
  return **reinterpret_cast<SharedBackend*>(device);
}

/// So that all of a process's models share programs and can exchange tensors.
SharedBackend open_once(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Backend>> open;
  const auto keep_first = [&](const SharedBackend& backend) {
    const std::lock_guard lock(mutex);
    if (SharedBackend first = open[name].lock()) return first;
    open[name] = backend;
    return backend;
  };
  if (SharedBackend backend = keep_first(nullptr)) return backend;
  const auto backend = std::make_shared<Backend>(library().plugin.open(name));
  const auto* budgets = find_extension<Budgets>(library().host->next);
  if (budgets != nullptr && backend->memory)
    backend->memory->ledger = budgets->of_device(name.c_str(), backend->memory->capacity());
  return keep_first(backend);
}

void list_devices(PlaitListDevicesArgs& args) {
  const auto may_beat_cpu = library().plugin.may_beat_cpu;
  if (args.choosing != 0 && may_beat_cpu != nullptr && !may_beat_cpu()) return;
  for (const DeviceEntry& device : library().plugin.devices()) {
    args.add(args.context, device.name.c_str(), device.description.c_str(),
             device.available ? 1 : 0, device.preference);
  }
}

void open_device(PlaitOpenDeviceArgs& args) {
  const Plugin& plugin = library().plugin;
  args.device = plugin.open != nullptr
                    ? hand_over<PlaitDevice>(std::make_unique<SharedBackend>(open_once(args.name)))
                    : open_backend(plugin.backend);
  args.memory = backend_of(args.device).memory ? PLAIT_MEMORY_EITHER : PLAIT_MEMORY_HOST;
}

void allocate(PlaitAllocateArgs& args) {
  auto memory = std::make_unique<ir::Bytes>(backend_of(args.device).memory->allocate(args.bytes));
  args.buffer = {const_cast<std::byte*>(memory->get()), 0, PLAIT_MEMORY_DEVICE};
  args.hold = {memory.release(), release<void, ir::Bytes>};
}

void copy(PlaitCopyArgs& args) {
  DeviceMemory& device = *backend_of(args.device).memory;
  const bool upwards = args.from.memory == PLAIT_MEMORY_HOST;
  device.check_address(address_of(upwards ? args.to : args.from), args.bytes);
  device.await_other_libraries();
  if (upwards) return device.write(address_of(args.to), {address_of(args.from), args.bytes});
  device.read({address_of(args.to), args.bytes}, address_of(args.from));
}

void measure_peak(PlaitMeasurePeakArgs& args) {
  const auto measure = backend_of(args.device).measure_peak;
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
  for (std::size_t i = 0; i < args.graph->node_count; ++i) {
    const ir::Node* node = graph.producer(args.graph->nodes[i]->outputs[0]);
    if (node == nullptr) continue;
    const std::string reason = backend_of(args.device).decline(graph, *node);
    if (!reason.empty()) args.decline(args.context, i, reason.c_str());
  }
}

void compile(PlaitCompileArgs& args) {
  args.program = hand_over<PlaitProgram>(compile_plan(backend_of(args.device), args));
}

void restore(PlaitRestoreArgs& args) {
  args.program = hand_over<PlaitProgram>(restore_plan(backend_of(args.device), args));
}

void describe(PlaitDescribeArgs& args) {
  const Plan& plan = plan_of(args.program);
  for (const PlannedStep& step : plan.steps) {
    args.add_step(args.context, step.node.c_str(), step.kernel_name.c_str());
  }
  args.add_text(args.context, plan.report.c_str());
  if (const auto* description = find_extension<Description>(args.next))
    *description->traits = {.weaves = plan.group_rows > 0, .ignores_padding = plan.ignores_padding};
}

void weigh(PlaitWeighArgs& args) {
  const Plan::Weight weight = plan_of(args.program).weigh(args.symbols);
  args.load = weight.load;
  if (const auto* weighing = find_extension<Weighing>(args.next))
    *weighing->footprint = weight.footprint;
}

void create_stream(PlaitCreateStreamArgs& args) {
  args.stream = hand_over<PlaitStream>(std::make_unique<StreamExecutor>(
      *library().host, plan_of(args.program), ThreadPool(args.pool),
      find_extension<StreamSharing>(args.next)));
}

void submit(PlaitSubmitArgs* args) noexcept {
  reinterpret_cast<StreamExecutor*>(args->stream)
      ->run({args->members, args->member_count}, args->tracer);
}

constexpr PlaitPlugin kPlugin{
    .size = sizeof(PlaitPlugin),
    .abi_version = PLAIT_ABI_VERSION,
    .list_devices = guarded<PlaitListDevicesArgs, list_devices>,
    .open_device = guarded<PlaitOpenDeviceArgs, open_device>,
    .release_device = release<PlaitDevice, SharedBackend>,
    .claim = guarded<PlaitClaimArgs, claim>,
    .compile = guarded<PlaitCompileArgs, compile>,
    .release_program = release<PlaitProgram, Plan>,
    .create_stream = guarded<PlaitCreateStreamArgs, create_stream>,
    .release_stream = release<PlaitStream, StreamExecutor>,
    .submit = submit,
    .describe = guarded<PlaitDescribeArgs, describe>,
    .weigh = guarded<PlaitWeighArgs, weigh>,

    .allocate = guarded<PlaitAllocateArgs, allocate>,
    .copy = guarded<PlaitCopyArgs, copy>,
    .measure_peak = guarded<PlaitMeasurePeakArgs, measure_peak>,
};

}  // namespace

PlaitDevice* open_backend(Backend backend) {
  return hand_over<PlaitDevice>(
      std::make_unique<SharedBackend>(std::make_shared<Backend>(std::move(backend))));
}

const PlaitPlugin* export_plugin(const PlaitHost* host, const Plugin& plugin) {
  const Library first{host, plugin};
  library(&first);
  if (const auto* budgets = find_extension<Budgets>(host->next))
    base::set_host_ledger(budgets->of_host());
  static const PlaitPlugin kTable = [&] {
    PlaitPlugin table = kPlugin;
    if (plugin.backend.prepare != nullptr) table.restore = guarded<PlaitRestoreArgs, restore>;
    return table;
  }();
  return &kTable;
}

void warn(const std::string& message) {
  const PlaitHost* host = library().host;
  if (PLAIT_HAS(PlaitHost, host, warn) && host->warn != nullptr) host->warn(message.c_str());
}

}  // namespace plait::sdk
