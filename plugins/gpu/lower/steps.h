// How nodes become steps. Each `add_` function appends one.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/gpu/chain.h"
#include "kernels/gpu/layout.h"
#include "plugins/gpu/lower/step.h"
#include "plugins/sdk/backend/fuser.h"
#include "plugins/sdk/backend/lowering.h"

namespace plait::gpu::steps {

/// What is being built for one partition.
struct Compilation {
  const ir::Graph& graph() const { return lowering.graph(); }
  ir::DType dtype(ir::ValueId id) const { return graph().type(id).dtype; }
  int rank(ir::ValueId id) const { return graph().type(id).rank(); }

  sdk::Lowering lowering;
  Builder& builder;
  Traits traits;
  bool use_vendor = false;
  /// The type in which the constant f32 operands of matmuls are kept.
  ir::DType weights = ir::DType::f32;
  /// By constant and by the sizes and strides of its packing.
  std::map<std::pair<ir::ValueId, kernels::Sizes>, ir::Bytes> packed;
};

/// A step in the making. It starts with the name and the operands of a node, and claims `row_axes`
/// unless the first is a constant.
class Draft {
 public:
  Draft(Compilation& compilation, const ir::Node& node, int row_axes = 0);

  int build(const Source& source);
  /// Adds an input.
  Buffer read(ir::ValueId id);
  /// Appends the step. The planner must hold copies of what it needs.
  void finish(LaunchStep::Planner planner);

  sdk::StepSpec spec;
  LaunchStep step;

 private:
  Compilation& compilation_;
};

/// A step's program for strided copies of up to `rank` axes.
class Copier {
 public:
  Copier(Draft& draft, ir::DType dtype, int rank);

  std::int64_t bytes_of(std::int64_t count) const {
    return count * static_cast<std::int64_t>(size_of(dtype_));
  }
  void add(Launches& launches, Buffer from, Buffer to, const kernels::Layout& layout) const;

 private:
  ir::DType dtype_;
  int rank_;
  int program_;
};

using Nodes = std::vector<const ir::Node*>;

/// The function that `nodes` compute of `inputs`. Constants of one element are literals, and the
/// others are dense.
kernels::Formula formula_of(const ir::Graph& graph, const Nodes& nodes,
                            const std::vector<ir::ValueId>& inputs);
void add_chain(Compilation& compilation, const Nodes& nodes);

using sdk::FusedGemm;
void add_matmul(Compilation& compilation, const FusedGemm& gemm);
/// Whether it is a `packed_matmul` or a `quantized_matmul` that the next two take.
bool keeps_weights_packed(const ir::Graph& graph, const ir::Node& node);
/// Of one input. If there are several, none has a residual.
void add_packed_matmuls(Compilation& compilation, std::span<const FusedGemm> gemms);
void add_quantized_matmul(Compilation& compilation, const FusedGemm& gemm);
/// With channels last.
void add_conv(Compilation& compilation, const FusedGemm& gemm);
void add_pool(Compilation& compilation, const ir::Node& node);

/// The part of a stored tensor that is attention's operand: `count` heads along an axis.
struct Heads {
  std::size_t axis = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
};
using HeadsOfOperands = std::array<std::optional<Heads>, 3>;
/// Each operand has its last axis in place.
void add_attention(Compilation& compilation, const sdk::FusedAttention& fused,
                   const HeadsOfOperands& heads);

/// A softmax or a cumulative operator.
void add_line(Compilation& compilation, const ir::Node& node);
void add_norm(Compilation& compilation, const ir::Node& node);
void add_reduction(Compilation& compilation, const ir::Node& node);
void add_top_k(Compilation& compilation, const ir::Node& node);

void add_transpose(Compilation& compilation, const ir::Node& node);
void add_broadcast(Compilation& compilation, const ir::Node& node);
void add_slice(Compilation& compilation, const ir::Node& node);
void add_concat(Compilation& compilation, const ir::Node& node);
void add_pad(Compilation& compilation, const ir::Node& node);
void add_gather(Compilation& compilation, const ir::Node& node);
void add_scatter(Compilation& compilation, const ir::Node& node);
void add_dims(Compilation& compilation, const ir::Node& node);
/// `iota` or `uniform`.
void add_sequence(Compilation& compilation, const ir::Node& node);

}  // namespace plait::gpu::steps
