// How nodes become steps. Each `add_` function appends one step, and is defined beside its kernel.
// Those for quantised and 16-bit weights are in low_precision.h.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "kernels/cpu/gemm/gemm_kernels.h"
#include "plugins/cpu/weights.h"
#include "plugins/sdk/backend/fuser.h"
#include "plugins/sdk/backend/lowering.h"
#include "plugins/sdk/backend/saved_parts.h"

namespace plait::cpu {

/// What is being built for one partition.
struct Compilation {
  const ir::Graph& graph() const { return lowering.graph(); }

  /// For a matmul by a constant. Only convolutions pad K.
  const GemmKernel& gemm_for(std::int64_t size_k) const {
    return size_k % gemm.terms == 0 ? gemm : gemm_kernel(GemmType::f32);
  }

  /// Packed weights of that many floats, which `fill` writes unless they are restored from the
  /// cache. Only `fill` and `decide`'s function may read the elements of a constant that is taken.
  Weights pack(std::int64_t floats, const std::function<void(float*)>& fill);
  /// A choice that depends on such elements.
  bool decide(const std::function<bool()>& choose) const;

  sdk::Lowering lowering;
  int threads = 1;
  /// What `precision` and the CPU allow.
  const GemmKernel& gemm;
  /// As in `sdk::CompileSettings`.
  sdk::SavedParts* saved = nullptr;
  /// Whether `precision` allows methods that round more than f32 does.
  bool may_round = false;
  std::int64_t packed_bytes = 0;
  /// From `choose_winograd_sides`.
  std::map<ir::ValueId, std::int64_t> winograd_sides;
  WeightStore weights;
  /// What `packed_matrix` has packed.
  std::map<ir::ValueId, Weights> matrices;
};

using sdk::FusedGemm;
using Fuser = sdk::Fuser<Compilation>;

/// Folds what the device-neutral pass leaves: a norm or another composite of constants, and the
/// matmuls after it, such as those of relative positions.
void fold_constant_layers(ir::Graph& graph);

/// The right operand of a matmul, packed once however many steps use it: a constant matrix, the
/// transposition of one, or the weights of a pointwise convolution. It is for the kernel that
/// `Compilation::gemm_for` gives.
Weights packed_matrix(Compilation& compilation, ir::ValueId id);

/// Matmuls of one input by constant matrices, or pointwise convolutions of one image. If there
/// are several, none has a residual.
void add_linear(Compilation& compilation, std::span<const FusedGemm> gemms);
/// Any other matmul. The rows of its left operand are dense.
void add_matmul(Compilation& compilation, const FusedGemm& fused, const ir::Permuted& left,
                const ir::Permuted& right);
void add_conv(Compilation& compilation, const FusedGemm& fused);
/// The side of the tiles of each convolution, by its output, that is to use Winograd's method:
/// those that gain most from the memory that it may take. The choice is final, since the methods
/// round differently and each has its own weights.
std::map<ir::ValueId, std::int64_t> choose_winograd_sides(const Compilation& compilation);
// Methods that `add_conv` picks from: that one, one for a single axis, and one for a channel to a
// group.
void add_winograd(Compilation& compilation, const FusedGemm& fused, std::int64_t side);
void add_conv_1d(Compilation& compilation, const FusedGemm& fused);
void add_depthwise(Compilation& compilation, const FusedGemm& fused);
/// Packs those of a depthwise convolution as taps × filters.
Weights depthwise_weights(Compilation& compilation, const ir::Node& node);
/// Whether `next`, which alone reads the last of `convs`, can share a step with them. They are a
/// depthwise convolution, and pointwise ones on either side.
bool extends_separable(const ir::Graph& graph, std::span<const FusedGemm> convs,
                       const ir::Node& next);
void add_separable(Compilation& compilation, const std::vector<FusedGemm>& convs);
/// Any convolution: in either layout, of one to three axes, in groups, or by variable weights.
void add_onednn_conv(Compilation& compilation, const FusedGemm& fused);

/// `operands` are the queries, keys, values and output.
void add_attention(Compilation& compilation, const sdk::FusedAttention& fused);

/// Whether `add_chain` can compute the node.
bool fits_chain(const ir::Graph& graph, const ir::Node& node);
/// Whether it can read a slice's elements where they lie.
bool fits_chain_input(const ir::Graph& graph, const ir::Node& slice);
/// `slices` give some of the nodes' inputs. `outputs` are the other values that it must store, in
/// the order of their nodes.
void add_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes,
               const std::vector<const ir::Node*>& slices, const std::vector<ir::ValueId>& outputs);

/// Whether `add_reduced_chain` can compute the node, from a chain that gives its operand.
bool can_reduce_chain(const ir::Graph& graph, const ir::Node& node);
void add_reduced_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes,
                       const ir::Node& node);
/// The same for an average pool.
bool can_pool_chain(const ir::Graph& graph, const ir::Node& node);
void add_pooled_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes,
                      const ir::Node& node);
/// Makes a reduction over axes that lie apart into several, each of which `add_reduction` has code
/// for.
void split_reductions(ir::Graph& graph);

/// Whether it is an irregular operator, such as RoiAlign or TopK, whose items threads can share.
bool splits_by_item(const ir::Graph& graph, const ir::Node& node);
/// `output` is the node's, or for `suppress` the start of each of its rows.
void add_split_by_item(Compilation& compilation, const ir::Node& node,
                       const ir::Permuted& first_input, ir::ValueId output);

/// As `decline`.
std::string decline_recurrence(const ir::Graph& graph, const ir::Node& node);
void add_recurrence(Compilation& compilation, const ir::Node& node);

bool can_resample(const ir::Graph& graph, const ir::Node& node);
void add_resample(Compilation& compilation, const ir::Node& node);
/// In f32.
void add_grid_sample(Compilation& compilation, const ir::Node& node);

// These take one node, and leave to the reference kernel the forms that they have no code for.
void add_layer_norm(Compilation& compilation, const ir::Node& node);
void add_softmax(Compilation& compilation, const ir::Node& node);
void add_reduction(Compilation& compilation, const ir::Node& node);
/// Also `max_pool_indices` and `col2im`.
void add_pool(Compilation& compilation, const ir::Node& node);
/// A transposition, a slice or a broadcast.
void add_strided_copy(Compilation& compilation, const ir::Node& node);
void add_concat(Compilation& compilation, const ir::Node& node);
void add_pad(Compilation& compilation, const ir::Node& node);
void add_gather(Compilation& compilation, const ir::Node& node);
void add_nonzero(Compilation& compilation, const ir::Node& node);
void add_compress(Compilation& compilation, const ir::Node& node);
void add_scatter(Compilation& compilation, const ir::Node& node);
void add_forest(Compilation& compilation, const ir::Node& node);
void add_iota(Compilation& compilation, const ir::Node& node);
void add_dims(Compilation& compilation, const ir::Node& node);

/// `indices` broadcast to the node's.
void add_gather_elements(Compilation& compilation, const ir::Node& node, ir::ValueId indices);

/// A look-up in a table that matmuls read as `transposed`, which then holds the only copy.
void add_packed_gather(Compilation& compilation, const ir::Node& node, ir::ValueId transposed);

/// A step named after the node's operator, with the node's operands. It claims `row_axes` unless
/// the first input is a constant, whose rows would not be the requests'.
sdk::StepSpec spec_of(const ir::Graph& graph, const ir::Node& node, int row_axes = 0);

}  // namespace plait::cpu
