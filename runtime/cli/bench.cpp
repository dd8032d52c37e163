#include <algorithm>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <iostream>
#include <map>
#include <system_error>

#include "plait/error.h"
#include "runtime/cli/bench_report.h"
#include "runtime/cli/commands.h"
#include "runtime/cli/generated_inputs.h"
#include "runtime/cli/json_reports.h"
#include "runtime/cli/process_memory.h"
#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

/// Enough that a stream always finds a group to weave.
constexpr int kInFlightPerStream = 16;

/// Made beforehand, so that making them is not measured; few enough not to swell the memory figure.
std::vector<Tensors> generate_requests(InputGenerator& generator) {
  constexpr std::size_t kMostBytes = 32 << 20;
  const std::size_t most = generator.has_one_shape() ? 1 : 512;
  std::vector<Tensors> requests;
  for (std::size_t bytes = 0; requests.size() < most && bytes < kMostBytes;) {
    for (const NamedTensor& input : requests.emplace_back(generator.next())) {
      bytes += input.tensor.byte_size();
    }
  }
  return requests;
}

std::vector<ShapeRange> shapes_of(const Tensors& inputs) {
  std::vector<ShapeRange> shapes;
  for (const auto& [name, tensor] : inputs) {
    ShapeRange& range = shapes.emplace_back(ShapeRange{.input = name});
    for (const std::int64_t size : tensor.shape()) range.axes.push_back({size, size});
  }
  return shapes;
}

void add_cost(StepProfile& total, const StepProfile& step, int sign = 1) {
  total.calls += sign * step.calls;
  total.seconds += sign * step.seconds;
  total.flops += sign * step.flops;
}

void write_trace(const Model& model, const std::filesystem::path& file) {
  std::ofstream out(file, std::ios::binary);
  out << model.trace();
  out.close();
  if (!out)
    throw Error(ErrorCode::unavailable,
                "cannot write '" + file.string() + "': " + std::generic_category().message(errno));
}

BenchReport measure(const BenchOptions& options) {
  CompileOptions compile = options.model.compile;
  compile.profile = compile.profile || !options.trace_file.empty();
  const bool for_throughput = compile.hint == Hint::throughput;
  BenchReport report{.model = options.model.name,
                     .device = compile.device,
                     .hint = for_throughput ? "throughput" : "latency"};
  std::vector<Tensors> requests{read_inputs(options.inputs.files)};
  report.shapes = shapes_of(requests[0]);

  const std::filesystem::path file = fetch_model(options.model);
  const auto start = std::chrono::steady_clock::now();
  const Model model = Core().compile(file, compile);
  report.compile_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  report.peak_memory = peak_memory();
  reset_peak_memory();

  if (options.inputs.files.empty()) {
    InputGenerator generator(model.inputs(), options.inputs.shapes);
    requests = generate_requests(generator);
    report.shapes = generator.shapes();
  }
  report.streams = model.streams();
  const int usual =
      for_throughput ? report.streams * kInFlightPerStream : std::max(compile.streams, 1);
  report.in_flight = options.in_flight > 0 ? options.in_flight : usual;

  apply_load(model, requests, {report.in_flight, std::min(1.0, options.seconds / 5)});
  const std::vector<StepProfile> warm_up = model.profile();
  report.load = apply_load(model, requests, {report.in_flight, options.seconds});
  if (options.model.compile.profile) report.profile = model.profile();
  // A model that is compiled for each value of an input may have gained steps since.
  if (report.profile.size() == warm_up.size()) {
    for (std::size_t i = 0; i < warm_up.size(); ++i) add_cost(report.profile[i], warm_up[i], -1);
  }

  report.peak_memory_serving = peak_memory();
  report.peak_memory = std::max(report.peak_memory, report.peak_memory_serving);
  if (!options.trace_file.empty()) write_trace(model, options.trace_file);
  return report;
}

void print_summary(const BenchReport& report) {
  std::string shapes;
  for (const ShapeRange& shape : report.shapes) shapes += range_text(shape) + " ";
  const auto latency = [&](double percent) {
    return duration_text(report.load.latencies.percentile(percent));
  };
  print_table(std::cout,
              {{"model", report.model},
               {"inputs", shapes},
               {"settings", "device " + report.device + ", hint " + report.hint + ", streams " +
                                std::to_string(report.streams) + ", in flight " +
                                std::to_string(report.in_flight)},
               {"compile", duration_text(report.compile_seconds)},
               {"throughput", number_text(report.throughput()) + " requests/s (" +
                                  std::to_string(report.load.latencies.count()) + " in " +
                                  duration_text(report.load.seconds) + ")"},
               {"latency", "p50 " + latency(50) + ", p90 " + latency(90) + ", p99 " + latency(99) +
                               ", max " + latency(100)},
               {"peak memory", size_text(report.peak_memory) + " (" +
                                   size_text(report.peak_memory_serving) + " while serving)"}});
}

void print_steps(const std::vector<StepProfile>& steps, const std::string& node_heading,
                 std::int64_t requests) {
  StepProfile total;
  for (const StepProfile& step : steps) add_cost(total, step);
  Table table{
      {"share", "per request", "calls", "GFLOP/s", "of peak", "device", "kernel", node_heading}};
  for (const StepProfile& step : steps) {
    const bool has_rate = step.flops > 0 && step.seconds > 0;
    table.push_back(
        {percent_text(total.seconds > 0 ? step.seconds / total.seconds : 0),
         duration_text(step.seconds / static_cast<double>(requests)), std::to_string(step.calls),
         has_rate ? number_text(step.flops / step.seconds / 1e9) : "",
         has_rate && step.peak > 0 ? percent_text(step.flops / step.seconds / step.peak) : "",
         step.device, step.kernel, step.node});
  }
  std::cout << '\n';
  print_table(std::cout, table, "", 5);
}

/// The dearest first.
std::vector<StepProfile> totals_by_kernel(const std::vector<StepProfile>& steps) {
  std::map<std::pair<std::string, std::string>, StepProfile> totals;
  for (const StepProfile& step : steps) {
    const StepProfile none{.device = step.device, .kernel = step.kernel, .peak = step.peak};
    add_cost(totals.try_emplace({step.device, step.kernel}, none).first->second, step);
  }
  std::vector<StepProfile> sorted;
  for (const auto& [key, total] : totals) sorted.push_back(total);
  std::ranges::sort(sorted, std::greater(), &StepProfile::seconds);
  return sorted;
}

}  // namespace

void bench(const BenchOptions& options) {
  const BenchReport report = measure(options);
  if (options.json) {
    std::cout << json_text(report) << '\n';
    return;
  }
  print_summary(report);
  if (report.profile.empty()) return;
  print_steps(report.profile, "node", report.load.latencies.count());
  print_steps(totals_by_kernel(report.profile), "", report.load.latencies.count());
}

}  // namespace plait::cli
