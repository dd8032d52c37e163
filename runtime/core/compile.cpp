#include "runtime/core/compile.h"

#include <algorithm>

#include "runtime/core/cores.h"
#include "runtime/core/scheduler.h"

namespace plait::core {
namespace {

constexpr int kMostThreads = 4096;

void check_range(std::string_view option, int value, int lowest, int highest) {
  if (value >= lowest && value <= highest) return;
  ir::fail(ir::Code::invalid_argument, option, " is ", value, ", but must be from ", lowest, " to ",
           highest);
}

Schedule schedule_for(const CompileOptions& options) {
  check_range("threads", options.threads, 0, kMostThreads);
  check_range("streams", options.streams, 0, kMostThreads);
  check_range("queue_limit", options.queue_limit, 1, std::numeric_limits<int>::max());
  if (options.group_wait.count() < 0 || options.group_wait > std::chrono::hours(1)) {
    ir::fail(ir::Code::invalid_argument, "group_wait must be from 0 to an hour");
  }
  const bool throughput = options.hint == Hint::throughput;
  const int threads = options.threads > 0 ? options.threads : usable_cores();
  const int streams = options.streams > 0 ? options.streams : throughput ? threads : 1;
  return {.streams = streams,
          .threads_per_stream = std::max(threads / streams, 1),
          .queue_limit = static_cast<std::size_t>(options.queue_limit),
          .groups = throughput,
          .group_wait = options.group_wait,
          .profile = options.profile};
}

}  // namespace

CompiledModel::~CompiledModel() { scheduler_->close(); }

Model compile_import(onnx::Import model, const CompileOptions& options, const Plugins& plugins) {
  return translating([&] {
    const Schedule schedule = schedule_for(options);
    CompiledModel::Metadata metadata = std::move(model.metadata);
    return CompiledModel::make_model(
        std::make_shared<Scheduler>(Compiler(plugins, options, schedule.threads_per_stream),
                                    std::move(model), schedule),
        std::move(metadata));
  });
}

Model compile_graph(ir::Graph graph, const CompileOptions& options, const Plugins& plugins) {
  return compile_import({.graph = std::move(graph)}, options, plugins);
}

}  // namespace plait::core
