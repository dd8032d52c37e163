#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "kernels/cpu/elementwise/chain.h"
#include "plugins/cpu/extents.h"

namespace plait::cpu {

/// Element-wise nodes, from `Fusion::take_chain`, as a part of a kernel whose first inputs are
/// `inputs()`.
class Chain {
 public:
  struct Params {
    struct Input {
      std::int64_t start = 0;
      StridedLayout layout;
    };

    sdk::Extents shape() const { return {sizes.data(), rank}; }

    /// Of the result
    std::size_t rank = 0;
    Strides sizes{};
    std::vector<Input> inputs;
  };

  /// `slices` and `outputs` are as for `add_chain`. The outputs follow the kernel's first.
  Chain(const ir::Graph& graph, const std::vector<const ir::Node*>& nodes,
        const std::vector<const ir::Node*>& slices = {},
        const std::vector<ir::ValueId>& outputs = {});

  const std::vector<ir::ValueId>& inputs() const { return inputs_; }
  /// The starts of the slices that are not constant, which must be the kernel's first scalars.
  const ir::Shape& scalars() const { return scalars_; }
  /// Such as "mul+add".
  const std::string& name() const { return name_; }
  /// For each element, in the units of `split`.
  std::int64_t work() const;

  void update(Params& params, const sdk::Shapes& shapes) const;
  /// Writes those elements of the result, from `output` on.
  void evaluate(const Params& params, const sdk::Bindings& io, void* output, Range elements) const;

 private:
  /// An axis of an input of which a slice takes a part.
  struct Cut {
    std::size_t axis = 0;
    /// Negative for the next of the scalars.
    std::int64_t start = 0;
    std::int64_t size = 0;
    std::int64_t step = 1;
  };

  std::string name_;
  std::vector<ir::ValueId> inputs_;
  ir::Shape scalars_;
  std::vector<ChainType> types_;
  std::vector<std::vector<Cut>> cuts_;
  std::vector<ChainStep> steps_;
  std::vector<ChainRoutine> routines_;
};

/// The function that `nodes`, from `Fusion::take_activation`, compute.
std::shared_ptr<const ActivationChain> activation_chain_of(
    const ir::Graph& graph, const std::vector<const ir::Node*>& nodes);

}  // namespace plait::cpu
