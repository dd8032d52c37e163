#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "plait/model.h"
#include "runtime/cli/latency_histogram.h"

namespace plait::cli {

/// A closed loop: each request that finishes is followed by a new one, until a limit is reached.
struct Load {
  int in_flight = 1;
  double seconds = std::numeric_limits<double>::infinity();
  std::int64_t requests = std::numeric_limits<std::int64_t>::max();
};

struct LoadResult {
  double seconds = 0;  ///< Until the last request finished.
  LatencyHistogram latencies;
};

/// Sends `requests` round and round, at least one. Waits for all that it has sent, and then throws
/// the first error among them, if any.
LoadResult apply_load(const Model& model, const std::vector<Tensors>& requests, const Load& load);

}  // namespace plait::cli
