#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "plait/tensor.h"
#include "runtime/conform/case.h"

namespace plait::conform {

struct Run {
  /// "n = 3, m = 17", for messages.
  std::string sizes;
  Tensors inputs;
};

/// The runs of a case whose text is `graph`. They depend only on the case and the seed.
std::vector<Run> make_runs(const Case& c, const ir::Graph& graph, std::uint64_t seed);

}  // namespace plait::conform
