#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/passes/padding.h"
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

    /// Whether later stages have sizes that only this one's run decides.
    bool sets_sizes() const;
    /// Whether it is a loop whose carried values may change their sizes.
    bool has_open_sizes() const;
  };

  /// An output. One that may also be something else is copied, so that the caller owns each.
  struct Result {
    int tensor = 0;
    bool copied = false;
    std::string name;
    ir::Form form = ir::Form::tensor;
  };

  /// What a request takes. All but its load count only up to the first of the host's stages.
  struct Weight {
    /// The share of a group that it fills.
    double load = 1;
    /// Whether a group whose loads add up to 1 overfills no partition.
    bool is_exact = true;
    /// The bytes of the arenas, and of the outputs that have no buffer.
    std::size_t host_bytes = 0;
    std::size_t device_bytes = 0;
    std::size_t output_bytes = 0;
    /// As in `sdk::Footprint`, over all partitions.
    double rows = 0;
    std::size_t group_bytes = 0;
    bool ignores_batch_size = true;
  };
  /// `buffers` is empty, or by output.
  Weight weigh(std::span<const std::int64_t> values,
               std::span<const std::optional<NamedTensor>> buffers = {}) const;

  bool has_host_stage() const;
  /// Whether any partition weaves, in a region or not.
  bool weaves() const;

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
  /// Set if a large request may run in slices. Then `weight_bytes` is that of all constants.
  std::optional<ir::Batch> batch;
  std::size_t weight_bytes = 0;
  /// Set if each item of a batch may run without its padding.
  std::optional<ir::Padding> padding;
};

}  // namespace plait::core
