#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plait/model.h"
#include "runtime/cli/load.h"
#include "runtime/cli/shape_range.h"

namespace plait::cli {

/// What `plait bench` measured.
struct BenchReport {
  std::string model;
  std::string device;
  std::string hint;
  int streams = 0;
  int in_flight = 0;
  std::vector<ShapeRange> shapes;
  double compile_seconds = 0;
  LoadResult load;
  std::int64_t peak_memory = 0;  ///< Compilation included.
  std::int64_t peak_memory_serving = 0;
  std::vector<StepProfile> profile;  ///< Without the warm-up.

  double throughput() const { return static_cast<double>(load.latencies.count()) / load.seconds; }
};

}  // namespace plait::cli
