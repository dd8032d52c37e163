// A plain immediate command list lets its commands overlap, so where the driver has no in-order
// lists, barriers part them.
#include <bit>
#include <limits>
#include <unordered_map>

#include "plugins/level_zero/api.h"

namespace plait::level_zero {
namespace {

class Queue final : public gpu::DriverQueue {
 public:
  explicit Queue(const Context& context) : is_in_order_(context.has_in_order_lists) {
    const ze_event_pool_desc_t pool{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                                    ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    const ze_event_desc_t event{ZE_STRUCTURE_TYPE_EVENT_DESC, nullptr, 0, ZE_EVENT_SCOPE_FLAG_HOST,
                                ZE_EVENT_SCOPE_FLAG_HOST};
    ze_device_handle_t device = context.device;
    done_ = create<ze_event_handle_t>(
        ze().zeEventCreate, ze().zeEventDestroy,
        create<ze_event_pool_handle_t>(ze().zeEventPoolCreate, ze().zeEventPoolDestroy,
                                       context.handle, &pool, 1, &device),
        &event);
    const ze_command_queue_desc_t queue{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                        .ordinal = context.compute_group,
                                        .flags = is_in_order_ ? kInOrder : 0,
                                        .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    list_ =
        create<ze_command_list_handle_t>(ze().zeCommandListCreateImmediate,
                                         ze().zeCommandListDestroy, context.handle, device, &queue);
  }

  ~Queue() override {
    try {
      gpu::refuse_after_fork();
      wait();
    } catch (...) {
      // Then nothing runs any more.
    }
  }

  void upload(std::byte* to, const std::byte* from, std::size_t bytes) override {
    copy(to, from, bytes);
  }
  void download(std::byte* to, const std::byte* from, std::size_t bytes) override {
    copy(to, from, bytes);
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    begin_command();
    ze().zeCommandListAppendMemoryCopy(list_.get(), to, from, bytes, nullptr, 0, nullptr);
  }

  void launch(const gpu::Launch& launch) override {
    ze_kernel_handle_t kernel = kernel_of(static_cast<const Program&>(launch.program));
    std::uint32_t index = 0;
    const auto set = [&](auto value) {
      ze().zeKernelSetArgumentValue(kernel, index++, sizeof(value), &value);
    };
    for (const void* buffer : launch.buffers) {
      const auto address = std::bit_cast<std::uint64_t>(buffer);
      // Older drivers refuse a pointer to null.
      buffer != nullptr ? set(address - address % base::kAlignment)
                        : ze().zeKernelSetArgumentValue(kernel, index++, sizeof(buffer), nullptr);
      set(address % base::kAlignment);
    }
    for (const std::int64_t scalar : launch.scalars) set(scalar);
    const ze_group_count_t groups{static_cast<std::uint32_t>(launch.groups), 1, 1};
    begin_command();
    ze().zeCommandListAppendLaunchKernel(list_.get(), kernel, &groups, nullptr, 0, nullptr);
  }

  void wait() override {
    // A signal that a failed wait left under way must not pass for this one's.
    await_signal();
    if (!is_busy_) return;
    ze().zeEventHostReset(done_.get());
    ze().zeCommandListAppendBarrier(list_.get(), done_.get(), 0, nullptr);
    is_busy_ = false;
    will_signal_ = true;
    await_signal();
  }

 private:
  void begin_command() {
    if (is_busy_ && !is_in_order_)
      ze().zeCommandListAppendBarrier(list_.get(), nullptr, 0, nullptr);
    is_busy_ = true;
  }

  void await_signal() {
    if (will_signal_)
      ze().zeEventHostSynchronize(done_.get(), std::numeric_limits<std::uint64_t>::max());
    will_signal_ = false;
  }

  ze_kernel_handle_t kernel_of(const Program& program) {
    gpu::Owned<ze_kernel_handle_t>& kept = kernels_[&program];
    if (kept) return kept.get();
    const ze_kernel_desc_t named{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, program.entry.c_str()};
    const auto kernel = create<ze_kernel_handle_t>(ze().zeKernelCreate, ze().zeKernelDestroy,
                                                   program.module, &named);
    ze().zeKernelSetGroupSize(kernel.get(), program.group_size, 1, 1);
    return (kept = kernel).get();
  }

  /// A kernel holds its arguments, so queues cannot share one.
  std::unordered_map<const Program*, gpu::Owned<ze_kernel_handle_t>> kernels_;
  gpu::Owned<ze_event_handle_t> done_;
  gpu::Owned<ze_command_list_handle_t> list_;
  bool is_in_order_;
  /// Whether a command has been appended since the last signal.
  bool is_busy_ = false;
  bool will_signal_ = false;
};

}  // namespace

std::unique_ptr<gpu::DriverQueue> create_queue(const Context& context) {
  return std::make_unique<Queue>(context);
}

}  // namespace plait::level_zero
