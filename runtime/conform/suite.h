#pragma once

#include <functional>

#include "graph/ir/graph.h"
#include "plait/core.h"
#include "runtime/conform/conform.h"

namespace plait::conform {

using Compiler = std::function<Model(ir::Graph, const CompileOptions&)>;

/// `run`, with the two ways to compile handed in.
Counts run_suite(const Options& options, const Compiler& subject, const Compiler& reference,
                 std::ostream& out);

}  // namespace plait::conform
