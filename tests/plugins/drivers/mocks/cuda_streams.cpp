// libcuda's modules, streams and graphs. A stream runs nothing until it is waited for.
//
// With MOCK_IDLE set, a stream that has had a kernel runs only small copies, such as those of fault
// records. What remains is the host's own work.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <list>

#include "tests/plugins/drivers/mocks/cuda.h"

namespace plait::mock::cuda {
namespace {

struct InContext : Object {
  explicit InContext(const char* name) : Object(name), context(current_context()) {}
  Use<Context> context;
};

template <class T>
T& in_context(const void* handle) {
  T& object = as<T>(handle);
  require(object.context->device == require_context(), "an object must be used in its own context");
  return object;
}

struct Entry : InContext {
  Entry(const Object& owner, const Launcher& found)
      : InContext("a function"), module(&owner), launcher(found) {}
  const void* module;
  const Launcher& launcher;
};

struct Module : InContext {
  Module() : InContext("a module") {}
  ~Module() override { dlclose(library); }
  void* library = nullptr;
  std::list<Entry> entries;
};

struct Graph : InContext {
  explicit Graph(std::vector<Command> all, bool runs = false)
      : InContext("a graph"), commands(std::move(all)), is_runnable(runs) {}
  std::vector<Command> commands;
  bool is_runnable;
};

struct Stream : InContext {
  Stream() : InContext("a stream") {}

  void drain() {
    for (const Command& command : queued) {
      if (!control().lost_devices.contains(context->device)) command.run();
    }
    queued.clear();
    uses.clear();
  }

  std::vector<Command> queued;
  std::list<Use<>> uses;
  bool is_idle = false;
  std::optional<std::vector<Command>> captured;
};

}  // namespace

void enqueue(CUstream stream, Command command) {
  auto& queue = in_context<Stream>(stream);
  if (queue.captured) return queue.captured->push_back(std::move(command));
  for (const auto& [address, bytes] : command.touches)
    queue.uses.emplace_back(Memory::reachable(address, bytes, queue.context->device));
  if (command.module != nullptr) queue.uses.emplace_back(as<Module>(command.module));
  control().counts.launches += command.copied == 0 ? 1 : 0;
  static const bool kIdles = std::getenv("MOCK_IDLE") != nullptr;
  queue.is_idle = queue.is_idle || (kIdles && command.module != nullptr);
  if (queue.is_idle && (command.copied == 0 || command.copied > 8192)) command.run = [] {};
  queue.queued.push_back(std::move(command));
}

}  // namespace plait::mock::cuda

using namespace plait::mock;
using namespace plait::mock::cuda;

// An image from the mock for NVRTC is a size, and then a shared library.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, [&] {
    if (std::memcmp(image, "\177ELF", 4) == 0) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    std::size_t bytes = 0;
    std::memcpy(&bytes, image, sizeof(bytes));
    std::string file = std::filesystem::temp_directory_path() / "plait-module-XXXXXX";
    const int descriptor = mkstemp(file.data());
    const bool written =
        write(descriptor, static_cast<const char*>(image) + sizeof(bytes), bytes) > 0;
    close(descriptor);
    void* library = written ? dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
    unlink(file.c_str());
    if (library == nullptr) return CUDA_ERROR_INVALID_IMAGE;
    create<Module>(module).library = library;
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call(__func__, [&] {
    auto& owner = in_context<Module>(module);
    const auto* launcher = static_cast<const Launcher*>(
        dlsym(owner.library, (std::string(name) + "_launcher").c_str()));
    if (launcher == nullptr) return CUDA_ERROR_NOT_FOUND;
    *function = reinterpret_cast<CUfunction>(&owner.entries.emplace_back(owner, *launcher));
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, [&] { destroy<Module>(&in_context<Module>(module)); }, true);
}

CUresult cuLaunchKernel(CUfunction function, unsigned columns, unsigned rows, unsigned layers,
                        unsigned threads, unsigned height, unsigned depth, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return call(__func__, [&] {
    const Entry& entry = in_context<Entry>(function);
    const Launcher& launcher = entry.launcher;
    require(layers == 1 && height == 1 && depth == 1 && shared_bytes == 0 && extra == nullptr,
            "the mock lacks this kind of launch");
    require(columns > 0 && columns < 1U << 31 && rows == 1, "a grid must be within the limits");
    require(threads > 0 && threads <= launcher.most_threads,
            "a block must be within the launch bounds");
    require(launcher.parameter_bytes <= 4096, "parameters must fit in 4 KB");
    const auto* first = static_cast<const std::uintptr_t*>(parameters[0]);
    const std::vector<std::uintptr_t> words(first, first + launcher.parameter_bytes / 8);
    Command command{[=, &launcher, device = current_device()] {
                      ++control().launches[device];
                      run_grid(launcher, words.data(), columns, threads);
                    },
                    {},
                    entry.module};
    for (const std::uintptr_t word : words) {
      if (is_on_device(word)) command.touches.emplace_back(word, 0);
    }
    enqueue(stream, std::move(command));
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  require(flags == CU_STREAM_NON_BLOCKING, "a stream must not wait for the user's default stream");
  return call(__func__, [&] { create<Stream>(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call(
      __func__,
      [&] {
        if (stream == CU_STREAM_LEGACY) return static_cast<void>(require_context());
        require(!in_context<Stream>(stream).captured,
                "a stream that is capturing cannot be waited for");
        ++control().counts.waits;
        as<Stream>(stream).drain();
      },
      true);
}

CUresult cuStreamDestroy(CUstream stream) {
  return call(
      __func__,
      [&] {
        require(in_context<Stream>(stream).queued.empty(),
                "a stream's work must have ended before its memory goes");
        destroy<Stream>(stream);
      },
      true);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return call(__func__, [&] {
    require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
            "a capture must not forbid other threads to allocate");
    require(!std::exchange(thread_is_capturing(), true),
            "a capture must have ended before the next");
    in_context<Stream>(stream).captured.emplace();
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const std::lock_guard lock(control().mutex);
  require(std::exchange(thread_is_capturing(), false),
          "a capture must end on the thread that began it");
  auto captured = std::exchange(in_context<Stream>(stream).captured, std::nullopt);
  return call(__func__, [&] { create<Graph>(graph, std::move(captured.value())); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return call(__func__, [&] { create<Graph>(runnable, in_context<Graph>(graph).commands, true); });
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
  return call(__func__, [&] {
    require(in_context<Graph>(runnable).is_runnable, "a graph must be instantiated");
    ++control().counts.graphs;
    for (const Command& command : as<Graph>(runnable).commands) enqueue(stream, command);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(__func__, [&] { destroy<Graph>(graph); }, true);
}
CUresult cuGraphExecDestroy(CUgraphExec graph) {
  return call(__func__, [&] { destroy<Graph>(graph); }, true);
}
