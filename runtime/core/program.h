#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plait/core.h"
#include "runtime/core/partition.h"
#include "runtime/core/plugins.h"
#include "runtime/core/signature.h"

namespace plait::core {

/// A compiled model's partitions, and the way of a request's tensors through them. Immutable.
///
/// A request has a table of tensors: the model's inputs, then each partition's outputs.
struct Program {
  struct Produced {
    int tensor = 0;
    DataType type = DataType::f32;
    /// Registers of `dims`.
    std::vector<int> shape;
  };

  struct Stage {
    Partition partition;
    std::vector<int> inputs;
    std::vector<Produced> outputs;
    /// The tensors from earlier partitions that nothing needs after this one.
    std::vector<int> finished;
  };

  /// A model output. One that is a constant, an input or also an earlier output is copied, so that
  /// the caller owns each.
  struct Result {
    int tensor = -1;
    Tensor constant;
    bool copied = false;
  };

  /// Optimises, places and compiles `graph`, for streams of `threads` threads each.
  static Program compile(ir::Graph graph, const Plugins& plugins, const CompileOptions& options,
                         int threads);

  /// The share of a group that a request fills: the most that any partition says.
  double load(std::span<const std::int64_t> symbols) const;

  Signature signature;
  std::vector<Stage> stages;
  std::vector<Result> results;
  std::size_t tensor_count = 0;
  ir::DimProgram dims;
  std::string description;
};

}  // namespace plait::core
