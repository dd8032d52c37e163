#include <algorithm>
#include <vector>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/gemm/matrix.h"
#include "plugins/cpu/lower/low_precision.h"

namespace plait::cpu {
namespace {

ir::Bytes rounded(const MatrixView& matrix, ir::DType dtype) {
  constexpr std::int64_t kRowsAtOnce = 16;
  const auto data = base::allocate(static_cast<std::size_t>(matrix.rows * matrix.columns * 2));
  std::vector<float> dense(static_cast<std::size_t>(kRowsAtOnce * matrix.columns));
  for (std::int64_t row = 0; row < matrix.rows; row += kRowsAtOnce) {
    MatrixView part = matrix;
    part.data += row * matrix.row_stride;
    part.rows = std::min(kRowsAtOnce, matrix.rows - row);
    copy_matrix(part, dense.data(), matrix.columns);
    narrow(dtype == ir::DType::f16 ? Narrow::f16 : Narrow::bf16, dense.data(),
           data.get() + row * matrix.columns * 2, {0, part.rows * matrix.columns});
  }
  return data;
}

}  // namespace

void round_weights(ir::Graph& graph, ir::DType dtype) {
  ir::rewrite(graph, [&](ir::Rewriter& b, const ir::Node& node) -> std::optional<ir::ValueId> {
    if (node.op != ir::Op::matmul || b.dtype(node.output) != ir::DType::f32) return std::nullopt;
    const ir::ValueId right = node.inputs[1];
    const ir::Node* transposition = b.graph().producer(right, ir::Op::transpose);
    const bool turned = transposition != nullptr && transposition->attrs.integers("perm")[0] == 1;
    const ir::ValueId stored = turned ? transposition->inputs[0] : right;
    // Weights that are shared would be kept once for each use.
    if (!b.graph().is_constant(stored) || b.rank(right) != 2 || !b.has_one_use(right) ||
        !b.has_one_use(stored) || ir::product(b.shape(right)) == 0) {
      return std::nullopt;
    }
    const std::vector<std::int64_t> size = b.graph().extents(right);
    const auto* data = reinterpret_cast<const float*>(b.graph().values[stored].data.get());
    const MatrixView matrix{data, size[0], size[1], turned ? 1 : size[1], turned ? size[0] : 1};
    const ir::ValueId weights = b.constant({dtype, b.shape(right)}, rounded(matrix, dtype));
    b.release_constant(stored);
    return b.add(ir::Op::matmul, {node.inputs[0], b.cast(weights, ir::DType::f32)});
  });
}

}  // namespace plait::cpu
