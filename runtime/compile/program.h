#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/compile/partition.h"
#include "runtime/compile/size_checks.h"
#include "runtime/profile/step_costs.h"

namespace plait::core {

/// A compiled graph: its stages, and the way of a request's tensors through them. Immutable.
///
/// A run has a table of tensors: the graph's inputs first, then constants and the stages' outputs.
struct Program {
  /// A symbol that is set from a size of a tensor.
  struct Binding {
    int axis = 0;
    int symbol = 0;
  };

  struct Produced {
    int tensor = 0;
    DataType type = DataType::f32;
    /// Registers of the stage's `dims`.
    std::vector<int> shape;
    /// The one of the model's outputs that a device may write in place, or -1.
    int model_output = -1;
    /// For a branch or a loop: which of its results this is, and what its shape sets.
    int index = 0;
    std::vector<Binding> bindings;
  };

  /// A partition, or a node that the host runs.
  struct Stage {
    std::optional<Partition> partition;
    /// Null unless the user profiles.
    std::unique_ptr<StepCosts> costs;

    ir::Op op = ir::Op::bind;
    std::string node;
    ir::Attrs attrs;
    std::vector<Program> regions;
    /// Those that a `bind` sets, or a loop's counter.
    std::vector<int> symbols;
    /// For a loop: what the shape of each carried value sets in its region.
    std::vector<std::vector<Binding>> carried;
    /// And for each, whether the region gives only the rows that are added to it.
    std::vector<bool> appended;
    /// The requirements whose last symbol it sets.
    SizeChecks checks;

    std::vector<int> inputs;
    std::vector<Produced> outputs;
    ir::DimProgram dims;
    /// The tensors from earlier stages that nothing needs after this one.
    std::vector<int> finished;
  };

  /// An output. One that may also be something else is copied, so that the caller owns each.
  struct Result {
    int tensor = 0;
    bool copied = false;
    std::string name;
    ir::Form form = ir::Form::tensor;
  };

  /// The share of a group that a request fills: the most that any partition says.
  double load(std::span<const std::int64_t> values) const;

  void append_profile(std::vector<StepProfile>& profile) const;

  SymbolNames symbols;
  /// The requirements that the inputs' symbols decide.
  SizeChecks checks;
  std::size_t input_count = 0;
  std::size_t tensor_count = 0;
  std::vector<std::pair<int, Tensor>> constants;
  std::vector<Stage> stages;
  std::vector<Result> results;
  std::string description;
};

}  // namespace plait::core
