// Immediate command lists and events. A list runs nothing until one of its events is waited for,
// and then runs the commands between two barriers backwards, unless it is an in-order list.
#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <list>

#include "tests/plugins/drivers/mocks/level_zero.h"

namespace {

using namespace plait::mock;
using namespace plait::mock::level_zero;

struct List;

struct Pool : Object {
  explicit Pool(const void* owner) : Object("an event pool"), context(as<Context>(owner)) {}
  Use<Context> context;
};

struct Event : Object {
  explicit Event(const void* owner) : Object("an event"), pool(as<Pool>(owner)) {}
  Use<Pool> pool;
  bool is_signalled = false;
  /// The list that is going to signal it.
  List* list = nullptr;
};

/// The commands up to a barrier.
struct Segment {
  std::vector<std::function<void()>> commands;
  std::list<Use<>> uses;
  Event* signal = nullptr;
};

struct List : Object {
  explicit List(const void* owner) : Object("a command list"), context(as<Context>(owner)) {}
  ~List() override {
    const bool is_idle = segments.size() == 1 && segments[0].commands.empty();
    // A wait that was made to fail says nothing about what is left.
    require(is_idle || control().failing, "a list must have ended before it is destroyed");
  }

  void run_until(const Event& event) {
    for (; event.list != nullptr; segments.pop_front()) {
      if (!is_in_order) std::ranges::reverse(segments[0].commands);
      for (const auto& command : segments[0].commands) command();
      if (Event* signal = segments[0].signal) {
        signal->is_signalled = true;
        signal->list = nullptr;
      }
    }
  }

  Use<Context> context;
  bool is_in_order = false;
  std::deque<Segment> segments{1};
};

/// A lost device runs nothing more, and so holds on to nothing.
void keep_in_use(Segment& segment, Object& object) {
  if (control().fault != Fault::lost) segment.uses.emplace_back(object);
}

void launch(List& list, Kernel& kernel, std::size_t groups) {
  cl_uint count = 0;
  clGetKernelInfo(kernel.handle, CL_KERNEL_NUM_ARGS, sizeof(count), &count, nullptr);
  require(kernel.arguments.size() == count && kernel.group_size > 0,
          "a kernel's arguments and group size must be set");
  require(&*kernel.module->context == &*list.context, "a kernel must run in its own context");
  Segment& segment = list.segments.back();
  keep_in_use(segment, kernel);
  for (const auto& [index, value] : kernel.arguments) {
    if (is_on_device(value)) keep_in_use(segment, Memory::reachable(value, 1, 0));
  }
  control().work_groups = groups;
  segment.commands.emplace_back([handle = kernel.handle, arguments = kernel.arguments,
                                 size = kernel.group_size, items = groups * kernel.group_size] {
    ++control().launches[0];
    for (const auto& [index, value] : arguments) {
      const cl_int status = is_on_device(value)
                                ? clSetKernelArgSVMPointer(handle, index, real(value))
                                : clSetKernelArg(handle, index, sizeof(value), &value);
      require(status == CL_SUCCESS, "an argument must fit its parameter");
    }
    require(clEnqueueNDRangeKernel(engine().queue, handle, 1, nullptr, &items, &size, 0, nullptr,
                                   nullptr) == CL_SUCCESS,
            "a launch must have the kernel's group size");
    clFinish(engine().queue);
  });
}

}  // namespace

MOCK_TABLE(CommandList, command_list) {
  provide(table.pfnCreateImmediate, "zeCommandListCreateImmediate",
          [](auto context, auto, const ze_command_queue_desc_t* wanted,
             ze_command_list_handle_t* list) {
            require(wanted->ordinal == 1 && wanted->index == 0,
                    "kernels need a queue that can compute");
            const bool is_in_order = (wanted->flags & 2) != 0;
            require(!is_in_order || control().api_version >= 7, "in-order lists came with 1.7");
            create<List>(list, context).is_in_order = is_in_order;
          });
  provide_destroy<List>(table.pfnDestroy, "zeCommandListDestroy");
  provide(table.pfnAppendMemoryCopy, "zeCommandListAppendMemoryCopy",
          [](auto list, void* to, const void* from, std::size_t bytes, auto...) {
            Segment& segment = as<List>(list).segments.back();
            for (const void* address : {static_cast<const void*>(to), from})
              keep_in_use(segment, Memory::reachable(number(address), bytes, 0));
            control().copied += bytes;
            segment.commands.emplace_back(
                [=] { std::memcpy(real(number(to)), real(number(from)), bytes); });
          });
  provide(table.pfnAppendLaunchKernel, "zeCommandListAppendLaunchKernel",
          [](auto list, auto kernel, const ze_group_count_t* groups, auto...) {
            require(groups->groupCountX > 0 && groups->groupCountY == 1 && groups->groupCountZ == 1,
                    "the mock takes grids of one axis");
            launch(as<List>(list), as<Kernel>(kernel), groups->groupCountX);
          });
  provide(table.pfnAppendBarrier, "zeCommandListAppendBarrier",
          [](auto handle, ze_event_handle_t signal, auto...) {
            auto& list = as<List>(handle);
            if (signal != nullptr) {
              auto& event = as<Event>(signal);
              require(!event.is_signalled && event.list == nullptr,
                      "an event must be reset before it is signalled again");
              event.list = &list;
              list.segments.back().signal = &event;
              keep_in_use(list.segments.back(), event);
            }
            list.segments.emplace_back();
          });
}

MOCK_TABLE(EventPool, event_pool) {
  provide(table.pfnCreate, "zeEventPoolCreate",
          [](auto context, const ze_event_pool_desc_t* wanted, auto, auto,
             ze_event_pool_handle_t* pool) {
            require((wanted->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE) != 0,
                    "the host can wait only for an event that it sees");
            create<Pool>(pool, context);
          });
  provide_destroy<Pool>(table.pfnDestroy, "zeEventPoolDestroy");
}

MOCK_TABLE(Event, event) {
  provide(table.pfnCreate, "zeEventCreate",
          [](auto pool, const ze_event_desc_t* wanted, ze_event_handle_t* event) {
            require((wanted->signal & ZE_EVENT_SCOPE_FLAG_HOST) != 0,
                    "a signal must flush to the host for it to read the results");
            create<Event>(event, pool);
          });
  provide_destroy<Event>(table.pfnDestroy, "zeEventDestroy");
  provide(table.pfnHostSynchronize, "zeEventHostSynchronize", [](auto handle, auto) {
    auto& event = as<Event>(handle);
    if (event.list != nullptr) event.list->run_until(event);
    require(event.is_signalled, "a wait must be for an event that something signals");
  });
  provide(table.pfnHostReset, "zeEventHostReset", [](auto handle) {
    require(as<Event>(handle).list == nullptr,
            "an event must not be reset while its signal is under way");
    as<Event>(handle).is_signalled = false;
  });
}
