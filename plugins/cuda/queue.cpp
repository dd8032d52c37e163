#include "plugins/cuda/queue.h"

#include <bit>

namespace plait::cuda {
namespace {

class Graph final : public gpu::Graph {
 public:
  Graph(const Lane& lane, CUgraphExec runnable)
      : lane_(lane), runnable_(lane.context.own(runnable, cu().cuGraphExecDestroy.unchecked)) {}

  void replay() const override {
    const Context::Current current(lane_.context);
    cu().cuGraphLaunch(runnable_.get(), lane_.stream.get());
  }

 private:
  const Lane& lane_;
  gpu::Owned<CUgraphExec> runnable_;
};

class Queue final : public gpu::DriverQueue {
 public:
  explicit Queue(const Context& context) : lane_{context, sdk::Workspace()} {
    const Context::Current current(context);
    CUstream stream = nullptr;
    cu().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    lane_.stream = context.own(stream, cu().cuStreamDestroy.unchecked);
    drain_ = context.own(stream, cu().cuStreamSynchronize.unchecked);
  }

  void upload(std::byte* to, const std::byte* from, std::size_t bytes) override {
    on_stream(cu().cuMemcpyHtoDAsync, on_device(to), from, bytes);
  }
  void download(std::byte* to, const std::byte* from, std::size_t bytes) override {
    on_stream(cu().cuMemcpyDtoHAsync, to, on_device(from), bytes);
  }
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    on_stream(cu().cuMemcpyDtoDAsync, on_device(to), on_device(from), bytes);
  }
  void wait() override { on_stream(cu().cuStreamSynchronize); }

  void launch(const gpu::Launch& launch) override {
    const Context::Current current(lane_.context);
    try {
      issue(launch);
    } catch (const base::Fault& fault) {
      // A vendor's library only says that it failed. The driver knows if the device is lost.
      if (fault.code() == base::Code::internal) wait();
      throw;
    }
  }

  /// It fails when another thread synchronises the whole context meanwhile.
  std::unique_ptr<const gpu::Graph> capture(std::span<const gpu::Launch> launches) override {
    const Context::Current current(lane_.context);
    cu().cuStreamBeginCapture(lane_.stream.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    bool is_whole = true;
    try {
      for (const gpu::Launch& launch : launches) issue(launch);
    } catch (...) {
      is_whole = false;
    }
    CUgraph graph = nullptr;
    if (cu().cuStreamEndCapture.unchecked(lane_.stream.get(), &graph) != CUDA_SUCCESS)
      return nullptr;
    CUgraphExec runnable = nullptr;
    is_whole =
        is_whole && cu().cuGraphInstantiateWithFlags.unchecked(&runnable, graph, 0) == CUDA_SUCCESS;
    cu().cuGraphDestroy.unchecked(graph);
    return is_whole ? std::make_unique<Graph>(lane_, runnable) : nullptr;
  }

 private:
  template <class Function, class... Args>
  void on_stream(const Function& function, Args... args) {
    const Context::Current current(lane_.context);
    function(args..., lane_.stream.get());
  }

  void issue(const gpu::Launch& launch) {
    if (launch.program.is_routine()) {
      const auto at = [&](int index) { return std::bit_cast<void*>(launch.buffers[index]); };
      return static_cast<const Routine&>(launch.program)
          .enqueue(lane_, {at(0), at(1), at(2), at(3), at(4)}, launch.scalars);
    }
    words_.clear();
    for (const void* buffer : launch.buffers) {
      const auto address = std::bit_cast<std::int64_t>(buffer);
      const std::int64_t offset = address % std::int64_t{base::kAlignment};
      words_.insert(words_.end(), {address - offset, offset});
    }
    words_.insert(words_.end(), launch.scalars.begin(), launch.scalars.end());
    const auto& kernel = static_cast<const Kernel&>(launch.program);
    void* parameter = words_.data();
    cu().cuLaunchKernel(launch.buffers[0] != nullptr ? kernel.many : kernel.one, launch.groups, 1,
                        1, kernel.group_size, 1, 1, 0, lane_.stream.get(), &parameter, nullptr);
  }

  Lane lane_;
  std::vector<std::int64_t> words_;
  /// Last, since it waits for the stream as it ends.
  gpu::Owned<CUstream> drain_;
};

}  // namespace

std::byte* Lane::scratch(std::size_t bytes) {
  if (bytes > scratch_bytes) {
    scratches.push_back(context.allocate(std::bit_ceil(bytes)));
    scratch_bytes = std::bit_ceil(bytes);
  }
  return bytes == 0 ? nullptr : scratches.back().get();
}

std::unique_ptr<gpu::DriverQueue> create_queue(const Context& context) {
  return std::make_unique<Queue>(context);
}

}  // namespace plait::cuda
