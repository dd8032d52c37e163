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

/// The answer to a ping. It is JSON, since text processes write it too.
struct WorkerReport {
  /// By model: how many requests wait.
  std::map<std::uint64_t, int> depths;
  std::vector<core::MemoryUse> memory;
};
Body encode(const WorkerReport& report);
WorkerReport decode_report(std::string_view payload);

}  // namespace plait::server
