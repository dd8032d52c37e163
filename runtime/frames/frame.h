#pragma once

#include <cstdint>

#include "runtime/frames/status.h"

namespace plait::server {

/// Where a worker or a text process finds its end of the socket.
inline constexpr int kWorkerSocket = 3;

/// The start of a message between the server and a worker or a text process, which are the same
/// build. Those answer each `ping`, `load` and `infer` once, under the same `id`. Before its answer
/// to an `infer`, a text process may send `part`s of the reply, and ask the server to `run`
/// tensors.
struct Frame {
  enum Kind : std::int32_t { ping, load, unload, infer, cancel, part, run };

  Kind kind = ping;
  std::int32_t priority = 0;
  std::uint64_t id = 0;
  /// In a ping: a new memory limit for all of the pool, or 0. In a `run` and its answer: which run.
  std::uint64_t model = 0;
  std::uint64_t size = 0;  ///< Of what follows.
  // In an answer. Unless the status is `ok`, a message follows, and perhaps, each after a null, the
  // failure's details.
  std::int32_t status = 0;
  std::int32_t group_size = 0;
  std::int64_t queued_ns = 0;
  std::int64_t running_ns = 0;
};

}  // namespace plait::server
