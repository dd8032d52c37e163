#include "runtime/server/workers/payloads.h"

#include <limits>

#include "runtime/server/protocol/message.h"
#include "runtime/server/protocol/protobuf.h"

namespace plait::server {

using onnx::Field;

Body encode(const ModelSpec& spec) {
  std::string wire;
  for (const std::string& output : spec.outputs) put_bytes(wire, 1, output);
  for (const InstanceGroup& group : spec.instance_groups) {
    put_integer(wire, 2, static_cast<int>(group.kind));
    put_integer(wire, 3, group.count);
    for (const std::int64_t gpu : group.gpus) put_integer(wire, 4, gpu);
  }
  return Body(std::move(wire));
}

ModelSpec decode_spec(std::string_view payload) {
  ModelSpec spec;
  auto& groups = spec.instance_groups;
  for_each_field(payload, [&](const Field& field) {
    switch (field.number()) {
      case 1: spec.outputs.emplace_back(field.bytes()); break;
      case 2: groups.push_back({static_cast<InstanceGroup::Kind>(field.integer())}); break;
      case 3: groups.at(groups.size() - 1).count = static_cast<int>(field.integer()); break;
      case 4: groups.at(groups.size() - 1).gpus.push_back(field.integer()); break;
    }
  });
  return spec;
}

Body encode(const Ports& ports) {
  std::string wire;
  for (const auto* list : {&ports.inputs, &ports.outputs}) {
    for (const Port& port : *list) {
      std::string part;
      put_bytes(part, 1, port.name);
      put_integer(part, 2, static_cast<int>(port.type));
      put_integer(part, 3, port.optional ? 1 : 0);
      if (port.shape) put_integer(part, 4, 1);
      for (const std::int64_t size : port.shape.value_or(Shape())) put_integer(part, 5, size);
      put_bytes(wire, list == &ports.inputs ? 1 : 2, part);
    }
  }
  return Body(std::move(wire));
}

Ports decode_ports(std::string_view payload) {
  Ports ports;
  for_each_field(payload, [&](const Field& part) {
    Port& port = (part.number() == 1 ? ports.inputs : ports.outputs).emplace_back();
    for_each_field(part.bytes(), [&](const Field& field) {
      switch (field.number()) {
        case 1: port.name = field.bytes(); break;
        case 2: port.type = static_cast<DataType>(field.integer()); break;
        case 3: port.optional = field.integer() != 0; break;
        case 4: port.shape.emplace(); break;
        case 5: port.shape.value().push_back(field.integer()); break;
      }
    });
  });
  return ports;
}

Body encode(const Tensors& tensors) { return encode_protobuf_request(tensors); }

Tensors decode_tensors(std::string_view payload) {
  return Tensors(decode_protobuf_request(payload, std::numeric_limits<std::size_t>::max()).inputs);
}

Body encode(const QueueDepths& depths) {
  std::string wire;
  for (const auto& [model, depth] : depths) {
    put_integer(wire, 1, static_cast<std::int64_t>(model));
    put_integer(wire, 2, depth);
  }
  return Body(std::move(wire));
}

QueueDepths decode_depths(std::string_view payload) {
  QueueDepths depths;
  std::uint64_t model = 0;
  for_each_field(payload, [&](const Field& field) {
    if (field.number() == 1) model = static_cast<std::uint64_t>(field.integer());
    if (field.number() == 2) depths[model] = static_cast<int>(field.integer());
  });
  return depths;
}

}  // namespace plait::server
