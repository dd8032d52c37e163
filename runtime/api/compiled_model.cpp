#include "runtime/api/compiled_model.h"

#include <algorithm>

#include "base/machine.h"
#include "runtime/process/log.h"
#include "runtime/schedule/scheduler.h"

namespace plait::core {
namespace {

constexpr int kMostThreads = 4096;
// Enough for a GPU to compute while other groups are copied in and out. More only shrink the
// groups.
constexpr int kMostGpuStreams = 4;

void check_range(std::string_view option, int value, int lowest, int highest) {
  if (value >= lowest && value <= highest) return;
  base::fail(base::Code::invalid_argument, option, " is ", value, ", but must be from ", lowest,
             " to ", highest);
}

Schedule schedule_for(const CompileOptions& options,
                      std::vector<std::shared_ptr<const Device>> devices) {
  check_range("threads", options.threads, 0, kMostThreads);
  check_range("streams", options.streams, 0, kMostThreads);
  check_range("queue_limit", options.queue_limit, 1, std::numeric_limits<int>::max());
  if (options.group_wait.count() < 0 || options.group_wait > std::chrono::hours(1)) {
    base::fail(base::Code::invalid_argument, "group_wait must be from 0 to an hour");
  }
  if (options.cache_dir_bytes < 1 || options.cache_dir.find('\0') != std::string::npos) {
    base::fail(base::Code::invalid_argument,
               "cache_dir must be a path, and cache_dir_bytes above 0");
  }
  const bool throughput = options.hint == Hint::throughput;
  const std::vector<int> cpus = base::allowed_cpus();
  const int threads = options.threads > 0 ? options.threads : base::usable_cores(cpus);
  const auto count = static_cast<int>(devices.size());
  const bool on_host = devices[0]->memory() == PLAIT_MEMORY_HOST;
  const bool is_elastic = options.streams == 0;
  const int usual = on_host ? threads : count * std::min(threads, kMostGpuStreams);
  const int streams = std::max(count, is_elastic ? usual : options.streams);
  return {
      .devices = std::move(devices),
      .streams = streams,
      .is_elastic = is_elastic,
      .threads_per_stream = is_elastic && !throughput ? threads : std::max(threads / streams, 1),
      .threads = threads,
      // A user who asks for more threads than cores gets the hardware threads of those.
      .least_cores =
          std::min(std::max(options.threads, options.streams), static_cast<int>(cpus.size())),
      .queue_limit = static_cast<std::size_t>(options.queue_limit),
      .group_wait = throughput ? options.group_wait : std::chrono::microseconds(),
      .profile = options.profile};
}

/// Checked on importing, because a model from the cache has lost its nodes.
void check_sizes_are_set(const ir::Graph& graph) {
  std::vector<bool> is_set(graph.symbols.size());
  for (const ir::Port& port : graph.inputs) {
    for (const ir::Dim& dim : graph.shape(port.value)) {
      if (const auto symbol = dim.as_symbol()) is_set[*symbol] = true;
    }
  }
  for (const ir::Node& node : graph.nodes) {
    for (const int symbol : ir::symbols_set_by(node)) is_set[symbol] = true;
  }
  for (std::size_t i = 0; i < is_set.size(); ++i) {
    if (is_set[i]) continue;
    base::fail(base::Code::invalid_model, "no input sets the size '", graph.symbols[i], "'");
  }
}

}  // namespace

CompiledModel::~CompiledModel() { Scheduler::instance().close(*scheduled_); }

Model compile_source(const Source& source, const CompileOptions& options, const Plugins& plugins) {
  return translating([&] {
    const LoadScope loading;
    const Schedule schedule = schedule_for(options, plugins.open_all(options.device));
    const Compiler compiler(plugins, options, schedule.threads_per_stream);
    const auto import = [&] {
      onnx::Import model = source.import();
      check_sizes_are_set(model.graph);
      return model;
    };
    const bool caches = !options.cache_dir.empty() && source.content;
    Loaded loaded = caches ? load_through_cache({source.content, import, source.file}, options,
                                                compiler, schedule.devices)
                           : Loaded{import()};
    if (!loaded.report.problem.empty()) {
      warn(
          base::str("the model is not cached in '", options.cache_dir, "': ", loaded.report.problem)
              .c_str());
    }
    CompiledModel::Metadata metadata = std::move(loaded.model.metadata);
    const onnx::Reimport reimport =
        source.keep && Signature::allows_departures(loaded.model) ? source.keep() : nullptr;
    Model model = CompiledModel::make_model(
        std::make_shared<ScheduledModel>(compiler, std::move(loaded.model), reimport, schedule,
                                         std::move(loaded.programs)),
        std::move(metadata), std::move(loaded.report));
    renew_exit_handler();
    return model;
  });
}

Model compile_graph(ir::Graph graph, const CompileOptions& options, const Plugins& plugins) {
  return compile_source({.import = [&] { return onnx::Import{.graph = std::move(graph)}; }},
                        options, plugins);
}

}  // namespace plait::core
