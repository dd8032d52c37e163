// What the steps for matmuls and for convolutions share.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernels/gpu/matmul.h"
#include "kernels/gpu/packing.h"
#include "plugins/gpu/lower/steps.h"

namespace plait::gpu::steps {

inline std::int64_t count_rows(sdk::Extents x) {
  return base::element_count(x.first(x.size() - 1));
}

/// A step whose first input is the left operand, with the operands of its epilogue.
struct MatmulDraft : Draft {
  MatmulDraft(Compilation& compilation, const FusedGemm& gemm, int row_axes);

  /// Adds a matmul of the same left operand, with the next output. The members below become its.
  void add_product(const ir::Graph& graph, const FusedGemm& gemm);

  kernels::Epilogue epilogue;
  Buffer bias;
  Buffer residual;
};

/// How to pack a right operand of those sizes.
using Arrangement = kernels::Packing (*)(sdk::Extents extents, std::int64_t groups);

/// A right operand that is packed: while compiling if it is a constant, else for each request.
class Packed {
 public:
  /// `kept` is the type in which to keep a constant.
  Packed(Compilation& compilation, Draft& draft, ir::ValueId id, Arrangement arrange,
         std::int64_t groups, ir::DType kept);

  /// Where it is, after the launch that this may add.
  std::pair<Buffer, kernels::Packing> prepare(Launches& launches, const sdk::Shapes& shapes) const;

 private:
  Arrangement arrange_;
  std::int64_t groups_;
  Buffer buffer_;
  std::optional<kernels::Packing> constant_;
  std::optional<Copier> copier_;
};

/// The programs of a matmul, one for each tile.
class Tiled {
 public:
  /// It completes the form from the draft. `columns` is how many a matmul has.
  Tiled(Compilation& compilation, MatmulDraft& draft, kernels::MatmulForm form,
        const ir::Dim& columns);

  void add(Launches& launches, Buffer right, const kernels::Matmul& gemm) const;

 private:
  Traits traits_;
  kernels::MatmulForm form_;
  std::vector<kernels::Tile> tiles_;
  std::vector<int> programs_;
  Buffer bias_;
  Buffer residual_;
};

/// The type in which to keep the right operand.
ir::DType kept_type(const Compilation& compilation, ir::ValueId right);

/// How a step uses a vendor's library.
struct VendorUse {
  std::function<Routine(VendorEpilogue)> ask;
  /// Called only if there is a routine.
  std::function<Packed()> weights;
  kernels::Sizes (*scalars)(sdk::Extents x);
  /// Called only if the routine may refuse some sizes: it plans the whole step for those.
  std::function<LaunchStep::Planner(const Packed& weights)> fallback;
};

/// Finishes the step with a vendor's routine, if there is one with some of the epilogue; a kernel
/// does the rest.
bool finish_with_vendor(Compilation& compilation, MatmulDraft& draft, const VendorUse& use);

/// Finishes a step that multiplies the rows of its input by a matrix, such as a pointwise
/// convolution's weights. With `transposed`, that is [columns, K, 1...].
void finish_linear(Compilation& compilation, MatmulDraft& draft, ir::ValueId right,
                   bool transposed);

}  // namespace plait::gpu::steps
