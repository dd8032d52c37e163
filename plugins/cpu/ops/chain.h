#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "kernels/cpu/elementwise/chain.h"
#include "plugins/sdk/backend/kernel.h"

namespace plait::cpu {

/// Element-wise nodes, from `Fusion::take_chain`, as a part of a kernel whose inputs are
/// `ir::inputs_of` those.
class Chain {
 public:
  struct Params {
    /// Of the result
    std::vector<std::int64_t> shape;
    std::vector<StridedLayout> inputs;
  };

  Chain(const ir::Graph& graph, const std::vector<const ir::Node*>& nodes);

  /// Such as "mul+add".
  const std::string& name() const { return name_; }
  /// For each element, in the units of `split`.
  std::int64_t work() const;

  void update(Params& params, const sdk::Shapes& shapes) const;
  /// Writes those elements of the result, from `output` on.
  void evaluate(const Params& params, const sdk::Bindings& io, void* output, Range elements) const;

 private:
  std::string name_;
  std::vector<ChainType> types_;
  std::vector<ChainStep> steps_;
};

/// The function that `nodes`, from `Fusion::take_activation`, compute.
std::shared_ptr<const ActivationChain> activation_chain_of(
    const ir::Graph& graph, const std::vector<const ir::Node*>& nodes);

}  // namespace plait::cpu
