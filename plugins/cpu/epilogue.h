#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/cpu/gemm/gemm.h"
#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {

/// Whether an epilogue can apply the node.
bool is_activation(const ir::Node& node);

/// A matmul's epilogue, as its kernel keeps it: where the operands are among the step's inputs.
class FusedEpilogue {
 public:
  /// Adds to `spec` the matmul's output and multiply-adds, and the epilogue's inputs and names.
  FusedEpilogue(const ir::Graph& graph, const FusedGemm& fused, sdk::StepSpec& spec);

  Epilogue bind(const sdk::Bindings& io) const;

  bool has_bias() const { return bias_.has_value(); }
  bool has_residual() const { return residual_.has_value(); }
  Activation activation() const { return activation_; }

 private:
  std::optional<std::size_t> bias_;
  std::optional<std::size_t> residual_;
  Activation activation_ = Activation::none;
  std::shared_ptr<const ActivationChain> fused_activation_;
};

/// The start of a matmul's step, for `FusedEpilogue` to complete. Its one input is the left
/// operand. It claims `row_axes` unless the bias varies with the request.
sdk::StepSpec gemm_spec(const ir::Graph& graph, const ir::Node& node, std::string kernel,
                        int row_axes);

/// The epilogue for an output that starts `offset` floats further on, which is `columns` columns to
/// the right.
inline Epilogue advanced(Epilogue epilogue, std::int64_t offset, std::int64_t columns = 0) {
  if (epilogue.bias != nullptr) epilogue.bias += columns;
  if (epilogue.residual != nullptr) epilogue.residual += offset;
  return epilogue;
}

}  // namespace plait::cpu
