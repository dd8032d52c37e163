#include "runtime/server/reports.h"

#include "plait/core.h"

namespace plait::server {
namespace {

/// Clients such as perf_analyzer take this to mean an ordinary ONNX model.
constexpr std::string_view kPlatform = "onnxruntime_onnx";

using Entries = std::vector<Interface::Entry>;

/// The protocol cannot say that a rank is open.
Shape shape_of(const Port& port) { return port.shape.value_or(Shape{-1}); }

Json tensor_metadata(const Entries& entries) {
  std::vector<Json> tensors;
  for (const Port& port : entries) {
    tensors.push_back({{"name", port.name},
                       {"datatype", datatype_of(port.type).name},
                       {"shape", shape_of(port)}});
  }
  return tensors;
}

Json tensor_config(const Entries& entries, bool are_inputs, bool batched) {
  const auto without_batch = [&](Shape shape) {
    if (batched) shape.erase(shape.begin());
    return shape;
  };
  std::vector<Json> tensors;
  for (const Interface::Entry& entry : entries) {
    Json tensor{{"name", entry.name},
                {"data_type", datatype_of(entry.type).config_name},
                {"dims", without_batch(shape_of(entry))},
                {"is_shape_tensor", false}};
    if (entry.inner) tensor["reshape"] = {{"shape", without_batch(*entry.inner)}};
    if (are_inputs) tensor["format"] = "FORMAT_NONE";
    if (are_inputs) tensor["optional"] = entry.optional;
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

Json version_policy(const ModelConfig& config) {
  if (config.latest > 0) return {{"latest", Json{{"num_versions", config.latest}}}};
  if (config.versions.empty()) return {{"all", Json::object()}};
  return {{"specific", Json{{"versions", config.versions}}}};
}

Json duration(const Statistics::Duration& time) {
  return {{"count", time.count}, {"ns", time.total.count()}};
}

Json version_statistics(const Version& version) {
  const Statistics::Totals totals = version.statistics->totals();
  std::int64_t executions = 0;
  std::vector<Json> groups;
  for (const auto& [size, members] : totals.running_by_group_size) {
    const std::int64_t count = (members.count + size - 1) / size;
    executions += count;
    groups.push_back({{"batch_size", size},
                      {"compute_input", duration({count})},
                      {"compute_infer", duration({count, members.total / size})},
                      {"compute_output", duration({count})}});
  }
  // Copies to and from a device are part of the run, and there is no cache.
  const Json untimed = duration({totals.running.count});
  const Json requests{{"success", duration(totals.succeeded)},
                      {"fail", duration(totals.failed)},
                      {"queue", duration(totals.queued)},
                      {"compute_input", untimed},
                      {"compute_infer", duration(totals.running)},
                      {"compute_output", untimed},
                      {"cache_hit", duration({})},
                      {"cache_miss", duration({})}};
  return {{"name", version.model},
          {"version", version.number},
          {"last_inference", totals.last_request.time_since_epoch() / std::chrono::milliseconds(1)},
          {"inference_count", totals.inferences},
          {"execution_count", executions},
          {"inference_stats", requests},
          {"batch_stats", groups}};
}

}  // namespace

Json server_metadata() {
  const std::vector extensions{"binary_tensor_data", "classification",  "model_configuration",
                               "model_repository",   "schedule_policy", "statistics"};
  return {{"name", "plait"}, {"version", version()}, {"extensions", extensions}};
}

Json model_metadata(const Repository& repository, const std::string& model,
                    const std::string& version) {
  const Versions versions = repository.find(model, version);
  std::vector<std::string> numbers;
  for (const auto& each : versions) numbers.push_back(each->number);
  const Interface& interface = versions.back()->interface;
  return {{"name", model},
          {"versions", numbers},
          {"platform", kPlatform},
          {"inputs", tensor_metadata(interface.inputs())},
          {"outputs", tensor_metadata(interface.outputs())}};
}

Json model_config(const Version& version) {
  const ModelConfig& config = version.config;
  const bool batched = config.max_batch_size > 0;
  std::vector<Json> groups;
  for (const auto& [kind, count, gpus] : config.instance_groups) {
    groups.push_back({{"kind", InstanceGroup::kKinds[static_cast<int>(kind)]},
                      {"count", count},
                      {"gpus", gpus}});
  }
  return {{"name", version.model},
          {"platform", kPlatform},
          {"backend", "plait"},
          {"version_policy", version_policy(config)},
          {"max_batch_size", config.max_batch_size},
          {"input", tensor_config(version.interface.inputs(), true, batched)},
          {"output", tensor_config(version.interface.outputs(), false, batched)},
          {"instance_group", groups}};
}

Json model_statistics(const Versions& versions) {
  std::vector<Json> each;
  for (const auto& version : versions) each.push_back(version_statistics(*version));
  return {{"model_stats", each}};
}

Json repository_index(const Repository& repository, bool only_ready) {
  std::vector<Json> models;
  for (const auto& [model, version, ready, reason] : repository.index()) {
    if (only_ready && !ready) continue;
    Json& entry = models.emplace_back(Json{{"name", model}});
    if (ready) entry["version"] = version;
    entry["state"] = ready ? "READY" : "UNAVAILABLE";
    if (!reason.empty()) entry["reason"] = reason;
  }
  return models;
}

}  // namespace plait::server
