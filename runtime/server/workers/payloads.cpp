#include "runtime/server/workers/payloads.h"

#include <limits>

#include "runtime/server/protocol/json_value.h"
#include "runtime/server/protocol/messages.pb.h"
#include "runtime/server/protocol/protobuf.h"

namespace plait::server {
namespace {

template <class Message>
Message parsed(std::string_view payload) {
  Message message;
  if (!message.ParseFromString(payload)) fail(Status::internal, "a frame's payload is damaged");
  return message;
}

void encode_port(const Port& port, pb::Ports::Port& message) {
  message.set_name(port.name);
  message.set_type(static_cast<int>(port.type));
  message.set_is_optional(port.optional);
  message.set_has_rank(port.shape.has_value());
  if (port.shape) message.mutable_shape()->Add(port.shape->begin(), port.shape->end());
}

Port decode_port(const pb::Ports::Port& message) {
  Port port{message.name(), static_cast<DataType>(message.type()), {}, message.is_optional()};
  if (message.has_rank()) port.shape.emplace(message.shape().begin(), message.shape().end());
  return port;
}

}  // namespace

Body encode(const ModelSpec& spec) {
  pb::ModelSpec message;
  for (const std::string& output : spec.outputs) message.add_outputs(output);
  for (const auto& [kind, count, gpus] : spec.instance_groups) {
    auto& group = *message.add_instance_groups();
    group.set_kind(static_cast<pb::ModelConfig::InstanceGroup::Kind>(kind));
    group.set_count(count);
    group.mutable_gpus()->Add(gpus.begin(), gpus.end());
  }
  return Body(message.SerializeAsString());
}

ModelSpec decode_spec(std::string_view payload) {
  const auto message = parsed<pb::ModelSpec>(payload);
  ModelSpec spec{.outputs = {message.outputs().begin(), message.outputs().end()}};
  for (const auto& group : message.instance_groups()) {
    spec.instance_groups.push_back({static_cast<InstanceGroup::Kind>(group.kind()),
                                    static_cast<int>(group.count()),
                                    {group.gpus().begin(), group.gpus().end()}});
  }
  return spec;
}

Body encode(const Ports& ports) {
  pb::Ports message;
  for (const Port& port : ports.inputs) encode_port(port, *message.add_inputs());
  for (const Port& port : ports.outputs) encode_port(port, *message.add_outputs());
  for (const Port& port : ports.defaults) encode_port(port, *message.add_defaults());
  return Body(message.SerializeAsString());
}

Ports decode_ports(std::string_view payload) {
  const auto message = parsed<pb::Ports>(payload);
  Ports ports;
  for (const auto& port : message.inputs()) ports.inputs.push_back(decode_port(port));
  for (const auto& port : message.outputs()) ports.outputs.push_back(decode_port(port));
  for (const auto& port : message.defaults()) ports.defaults.push_back(decode_port(port));
  return ports;
}

Body encode(const Tensors& tensors) { return encode_protobuf_request(tensors); }

Tensors decode_tensors(std::string_view payload) {
  return Tensors(decode_protobuf_request(payload, std::numeric_limits<std::size_t>::max()).inputs);
}

Body encode(const WorkerReport& report) {
  Json memory = Json::array();
  for (const auto& [device, limit, weights, requests, caches] : report.memory)
    memory.push_back({device, limit, weights, requests, caches});
  return Body(json_text({{"depths", report.depths}, {"memory", memory}}));
}

WorkerReport decode_report(std::string_view payload) {
  const Json message = Json::parse(payload);
  WorkerReport report;
  message.at("depths").get_to(report.depths);
  for (const Json& row : message.at("memory"))
    report.memory.push_back({row.at(0), row.at(1), row.at(2), row.at(3), row.at(4)});
  return report;
}

}  // namespace plait::server
