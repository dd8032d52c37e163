// The devices level_zero:N: the GPUs of all drivers that the loader finds.
#include <algorithm>
#include <mutex>
#include <utility>

#include "plugins/gpu/driver.h"
#include "plugins/level_zero/api.h"

namespace plait::level_zero {
namespace {

/// Calls a function that gives a count, and then that many items.
template <class Item, class Function, class... Args>
std::vector<Item> list(const Item& blank, const Function& function, Args... args) {
  std::uint32_t count = 0;
  function(args..., &count, nullptr);
  std::vector<Item> items(count, blank);
  if (count > 0) function(args..., &count, items.data());
  return items;
}

struct Hardware {
  ze_driver_handle_t driver = nullptr;
  ze_device_handle_t device = nullptr;
  ze_device_properties_t properties{ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
};

std::vector<Hardware> all_devices() {
  const Api& api = ze();
  gpu::refuse_after_fork();
  const ze_result_t result = api.zeInit.unchecked(ZE_INIT_FLAG_GPU_ONLY);
  if (result == ZE_RESULT_ERROR_UNINITIALIZED)
    base::fail(base::Code::unavailable, "the loader finds no driver with a GPU");
  check(api.zeInit.name, result);
  std::vector<Hardware> all;
  for (ze_driver_handle_t driver : list(ze_driver_handle_t(), api.zeDriverGet)) {
    for (ze_device_handle_t device : list(ze_device_handle_t(), api.zeDeviceGet, driver)) {
      Hardware hardware{driver, device};
      api.zeDeviceGetProperties(device, &hardware.properties);
      if (hardware.properties.type == ZE_DEVICE_TYPE_GPU) all.push_back(hardware);
    }
  }
  return all;
}

class Driver final : public gpu::Driver {
 public:
  explicit Driver(const Hardware& hardware) : hardware_(hardware), context_{hardware.device} {
    const ze_context_desc_t plain{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_context_handle_t context = nullptr;
    ze().zeContextCreate(hardware.driver, &plain, &context);
    context_.handle = gpu::own(context, ze().zeContextDestroy.unchecked);
    const auto groups =
        list(ze_command_queue_group_properties_t{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES},
             ze().zeDeviceGetCommandQueueGroupProperties, hardware.device);
    context_.compute_group =
        std::ranges::find_if(
            groups,
            [](const auto& group) {
              return (group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) != 0;
            }) -
        groups.begin();
    ze_api_version_t version{};
    ze().zeDriverGetApiVersion(hardware.driver, &version);
    context_.has_in_order_lists = static_cast<std::uint32_t>(version) >= kInOrderVersion;

    ze_device_module_properties_t abilities{ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES};
    ze().zeDeviceGetModuleProperties(hardware.device, &abilities);
    has_f64_ = (abilities.flags & ZE_DEVICE_MODULE_FLAG_FP64) != 0;
    if (hardware.properties.maxMemAllocSize > std::uint64_t{1} << 32)
      module_options_ += " -ze-opt-greater-than-4GB-buffer-required";
  }

  gpu::Traits traits() const override {
    const ze_device_properties_t& all = hardware_.properties;
    return {
        .compute_units = std::max(static_cast<int>(all.numSlices * all.numSubslicesPerSlice), 1),
        .largest_tile = gpu::kLargestIntelTile,
        .has_f64 = has_f64_};
  }

  std::string identity() const override {
    ze_driver_properties_t driver{ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
    ze().zeDriverGetProperties(hardware_.driver, &driver);
    return base::str("Level Zero ", driver.driverVersion, "\n",
                     std::string_view(hardware_.properties.name), " ",
                     hardware_.properties.deviceId, "\n", source_options_, module_options_, "\n",
                     gpu::in_dialect(gpu::Dialect::intel, ""));
  }

  gpu::Built build(const gpu::Source& source) override {
    // ocloc installs signal handlers while it runs. The driver's build takes longer, and needs no
    // lock.
    std::unique_lock lock(ocloc_mutex_);
    const std::string spirv = to_spirv(source, hardware_.properties.deviceId, source_options_);
    lock.unlock();
    const auto program = create_program(source, ZE_MODULE_FORMAT_IL_SPIRV, spirv);
    std::size_t size = 0;
    ze().zeModuleGetNativeBinary(program->module.get(), &size, nullptr);
    std::string binary(size, '\0');
    ze().zeModuleGetNativeBinary(program->module.get(), &size,
                                 reinterpret_cast<std::uint8_t*>(binary.data()));
    return {program, binary};
  }

  std::shared_ptr<const gpu::Program> load(const gpu::Source& source,
                                           const std::string& binary) override {
    return create_program(source, ZE_MODULE_FORMAT_NATIVE, binary);
  }

  std::size_t capacity() const override {
    std::size_t bytes = 0;
    for (const auto& memory :
         list(ze_device_memory_properties_t{ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES},
              ze().zeDeviceGetMemoryProperties, hardware_.device)) {
      bytes += memory.totalSize;
    }
    // A device that shares the host's memory need not list any.
    return std::max<std::size_t>(bytes, hardware_.properties.maxMemAllocSize);
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    const ze_device_mem_alloc_desc_t plain{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void* address = nullptr;
    // The driver looks a kernel's arguments up, and an empty tensor may lie at the very end.
    ze().zeMemAllocDevice(context_.handle.get(), &plain, bytes + 1, base::kAlignment,
                          context_.device, &address);
    return own_memory(address);
  }

  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    const ze_host_mem_alloc_desc_t plain{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void* address = nullptr;
    ze().zeMemAllocHost(context_.handle.get(), &plain, bytes, base::kAlignment, &address);
    return own_memory(address);
  }

  std::unique_ptr<gpu::DriverQueue> create_queue() override {
    return level_zero::create_queue(context_);
  }

 private:
  std::shared_ptr<std::byte> own_memory(void* address) const {
    return gpu::own(static_cast<std::byte*>(address), [context = context_.handle](std::byte* held) {
      ze().zeMemFree.unchecked(context.get(), held);
    });
  }

  std::shared_ptr<const Program> create_program(const gpu::Source& source,
                                                ze_module_format_t format,
                                                const std::string& code) const {
    const ze_module_desc_t wanted{ZE_STRUCTURE_TYPE_MODULE_DESC,
                                  nullptr,
                                  format,
                                  code.size(),
                                  reinterpret_cast<const std::uint8_t*>(code.data()),
                                  module_options_.c_str()};
    ze_module_handle_t module = nullptr;
    ze_module_build_log_handle_t log = nullptr;
    const ze_result_t result = ze().zeModuleCreate.unchecked(context_.handle.get(), context_.device,
                                                             &wanted, &module, &log);
    const auto owned_log =
        log != nullptr ? gpu::own(log, ze().zeModuleBuildLogDestroy.unchecked) : nullptr;
    if (result == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE && log != nullptr) {
      std::size_t size = 0;
      ze().zeModuleBuildLogGetString(log, &size, nullptr);
      std::string text(size, '\0');
      ze().zeModuleBuildLogGetString(log, &size, text.data());
      gpu::fail_build(source, text);
    }
    check(ze().zeModuleCreate.name, result);
    Program program;
    program.module = gpu::own(module, [context = context_.handle](ze_module_handle_t held) {
      ze().zeModuleDestroy.unchecked(held);
    });
    program.entry = source.entry;
    program.group_size = source.group_size;
    return std::make_shared<const Program>(std::move(program));
  }

  Hardware hardware_;
  Context context_;
  bool has_f64_ = false;
  // Intel's compiler obeys these on every GPU, though the driver advertises exact division only on
  // those with f64.
  std::string source_options_ = "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt";
  std::string module_options_ = "-ze-fp32-correctly-rounded-divide-sqrt";
  std::mutex ocloc_mutex_;
};

std::vector<gpu::Found> find() {
  std::vector<gpu::Found> found;
  for (const Hardware& hardware : all_devices()) {
    const bool integrated = (hardware.properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED) != 0;
    found.push_back({hardware.properties.name, integrated ? 120 : 210});
    try {
      require_compiler();
    } catch (const base::Fault& fault) {
      found.back().obstacle = fault.what();
    }
  }
  return found;
}

std::unique_ptr<gpu::Driver> open(std::size_t index) {
  return std::make_unique<Driver>(gpu::listed_at(all_devices(), index));
}

}  // namespace
}  // namespace plait::level_zero

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  namespace level_zero = plait::level_zero;
  return plait::gpu::export_vendor(
      host, {"level_zero", level_zero::find, level_zero::open, plait::gpu::has_gpu_files});
}
