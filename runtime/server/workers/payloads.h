#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "runtime/server/models/executor.h"
#include "runtime/server/protocol/body.h"

// What follows a frame, as protobuf.
namespace plait::server {

/// Without its path: a worker gets the model's snapshot with the frame.
Body encode(const ModelSpec& spec);
ModelSpec decode_spec(std::string_view payload);

Body encode(const Ports& ports);
Ports decode_ports(std::string_view payload);

Body encode(const Tensors& tensors);
Tensors decode_tensors(std::string_view payload);

/// By model: how many requests wait. It is the answer to a ping.
using QueueDepths = std::map<std::uint64_t, int>;
Body encode(const QueueDepths& depths);
QueueDepths decode_depths(std::string_view payload);

}  // namespace plait::server
