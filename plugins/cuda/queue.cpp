// Launches are recorded, and issued when a copy or a wait follows. By then those of one batch have
// merged, and a sequence that keeps coming back can be replayed as a graph.
#include "plugins/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <map>

#include "plugins/cuda/entries.h"

namespace plait::cuda {
namespace {

// A longer sequence is issued in parts, so that the device does not wait for the recording.
constexpr std::size_t kMostCommands = 1024;
// Making a graph costs as much as launching its kernels some five times.
constexpr std::size_t kLeastCommandsInGraph = 4;
constexpr int kRunsBeforeGraph = 2;
constexpr std::size_t kMostSequences = 512;

struct Command {
  std::uintptr_t program = 0;
  std::int64_t groups = 0;
  /// How many launches it stands for. Each has `width` words in the sequence.
  unsigned rows = 1;
  std::size_t width = 0;

  friend auto operator<=>(const Command&, const Command&) = default;
};

struct Sequence {
  std::vector<Command> commands;
  std::vector<std::int64_t> words;

  friend auto operator<=>(const Sequence&, const Sequence&) = default;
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
    after_launches(cu().cuMemcpyHtoDAsync, on_device(to), from, bytes);
  }
  void download(std::byte* to, const std::byte* from, std::size_t bytes) override {
    after_launches(cu().cuMemcpyDtoHAsync, to, on_device(from), bytes);
  }
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    after_launches(cu().cuMemcpyDtoDAsync, on_device(to), on_device(from), bytes);
  }

  void wait() override {
    after_launches(cu().cuStreamSynchronize);
    if (known_.size() < kMostSequences) return;
    std::erase_if(known_, [this](const auto& known) {
      return known.second.last_use + kMostSequences / 2 < clock_;
    });
  }

  void launch(const gpu::Launch& launch) override {
    auto& [commands, words] = recorded_;
    if (commands.size() >= kMostCommands) after_launches([](CUstream) {});
    const bool is_kernel = typeid(launch.program) == typeid(Kernel);
    const std::size_t start = words.size();
    for (const void* buffer : launch.buffers) {
      const auto address = std::bit_cast<std::int64_t>(buffer);
      const std::int64_t offset = is_kernel ? address % std::int64_t{base::kAlignment} : 0;
      words.push_back(address - offset);
      if (is_kernel) words.push_back(offset);
    }
    words.insert(words.end(), launch.scalars.begin(), launch.scalars.end());
    words.push_back(launch.groups);

    const Command added{std::bit_cast<std::uintptr_t>(&launch.program), launch.groups, 1,
                        words.size() - start};
    const bool is_independent = std::exchange(batch_, launch.batch) == launch.batch;
    if (merges_ && is_kernel && is_independent && !commands.empty() &&
        commands.back().program == added.program &&
        (commands.back().rows + 1) * added.width <= kMostWords) {
      ++commands.back().rows;
      commands.back().groups = std::max(commands.back().groups, added.groups);
    } else {
      commands.push_back(added);
    }
  }

 private:
  struct Known {
    int runs = 0;
    std::size_t last_use = 0;
    gpu::Owned<CUgraphExec> graph;
  };

  template <class Function, class... Args>
  void after_launches(const Function& function, Args... args) {
    // Taken first, so that a failure drops them.
    std::swap(issuing_, recorded_);
    recorded_.commands.clear();
    recorded_.words.clear();
    const Context::Current current(lane_.context);
    try {
      replay_or_issue();
    } catch (const base::Fault& fault) {
      // A vendor's library only says that it failed. The driver knows if the device is lost.
      if (fault.code() == base::Code::internal) cu().cuStreamSynchronize(lane_.stream.get());
      throw;
    }
    function(args..., lane_.stream.get());
  }

  void replay_or_issue() {
    // The mixes of a woven group do not come back.
    if (!uses_graphs_ || issuing_.commands.size() < kLeastCommandsInGraph ||
        std::ranges::any_of(issuing_.commands,
                            [](const Command& command) { return command.rows > 1; })) {
      return issue();
    }
    Known& known = known_[issuing_];
    known.last_use = ++clock_;
    if (known.runs == kRunsBeforeGraph) known.graph = capture();
    known.runs = std::min(known.runs, kRunsBeforeGraph) + 1;
    known.graph ? cu().cuGraphLaunch(known.graph.get(), lane_.stream.get()) : issue();
  }

  /// Null if it fails, as it does when another thread synchronises the whole context meanwhile.
  gpu::Owned<CUgraphExec> capture() {
    cu().cuStreamBeginCapture(lane_.stream.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    bool is_whole = true;
    try {
      issue();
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
    return is_whole ? lane_.context.own(runnable, cu().cuGraphExecDestroy.unchecked) : nullptr;
  }

  void issue() {
    std::span<const std::int64_t> rest = issuing_.words;
    for (const auto& [address, groups, rows, width] : issuing_.commands) {
      const std::span<const std::int64_t> words = rest.first(rows * width);
      rest = rest.subspan(words.size());
      const auto& program = *std::bit_cast<const gpu::Program*>(address);
      if (typeid(program) != typeid(Kernel)) {
        const auto at = [&](int index) { return std::bit_cast<void*>(words[index]); };
        static_cast<const Routine&>(program).enqueue(lane_, {at(0), at(1), at(2), at(3), at(4)},
                                                     words.subspan(5));
        continue;
      }
      const auto& kernel = static_cast<const Kernel&>(program);
      const auto end = std::ranges::copy(words, table_.begin()).out;
      if (rows > 1) std::fill(end, table_.end(), 0);
      void* parameter = table_.data();
      cu().cuLaunchKernel(rows > 1 ? kernel.many : kernel.one, groups, rows, 1, kernel.group_size,
                          1, 1, 0, lane_.stream.get(), &parameter, nullptr);
    }
  }

  const bool merges_ = is_wanted("merging");
  const bool uses_graphs_ = is_wanted("graphs");
  Lane lane_;
  Sequence recorded_;
  Sequence issuing_;
  std::uint64_t batch_ = 0;
  std::array<std::int64_t, kMostWords> table_{};
  std::map<Sequence, Known> known_;
  std::size_t clock_ = 0;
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
