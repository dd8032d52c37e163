#include "runtime/cli/json_reports.h"

#include <nlohmann/json.hpp>

namespace plait::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Names come from files, and need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string json_text(const std::vector<DeviceInfo>& devices) {
  Json list = Json::array();
  for (const DeviceInfo& device : devices) {
    list.push_back({{"name", device.name},
                    {"available", device.available},
                    {"description", device.description}});
  }
  return dump(list);
}

std::string json_text(const BenchReport& report) {
  Json shapes = Json::array();
  for (const ShapeRange& shape : report.shapes) shapes.push_back(range_text(shape));
  const auto latency = [&](double percent) {
    return report.load.latencies.percentile(percent) * 1e3;
  };
  Json json = {
      {"version", version()},
      {"model", report.model},
      {"device", report.device},
      {"hint", report.hint},
      {"streams", report.streams},
      {"in_flight", report.in_flight},
      {"shapes", shapes},
      {"compile_seconds", report.compile_seconds},
      {"requests", report.load.latencies.count()},
      {"seconds", report.load.seconds},
      {"throughput", report.throughput()},
      {"latency_ms",
       {{"min", latency(0)},
        {"p50", latency(50)},
        {"p90", latency(90)},
        {"p99", latency(99)},
        {"max", latency(100)}}},
      {"peak_memory_bytes", report.peak_memory},
      {"peak_memory_serving_bytes", report.peak_memory_serving},
  };
  for (const StepProfile& step : report.profile) {
    json["profile"].push_back({{"node", step.node},
                               {"device", step.device},
                               {"kernel", step.kernel},
                               {"calls", step.calls},
                               {"seconds", step.seconds},
                               {"flops", step.flops},
                               {"peak", step.peak}});
  }
  return dump(json);
}

}  // namespace plait::cli
