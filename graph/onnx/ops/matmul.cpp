// Matmuls.
#include <array>
#include <cmath>

#include "graph/onnx/ops/einsum.h"
#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/matmul_conv.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr matmul(Operation& op) { return numpy_matmul(op.input(0), op.input(1)); }

Expr gemm(Operation& op) {
  Expr a = op.input(0);
  Expr b = op.input(1);
  if (b.rank() != 2 || (a.rank() != 2 && op.opset() < 29)) reject("A and B must have 2 axes");
  if (op.flag("transA") && a.rank() > 1) a = swap_last_axes(a);
  if (op.flag("transB")) b = swap_last_axes(b);
  // Before opset 7 it allowed C to broadcast.
  if (op.opset() < 7) op.ignore("broadcast");
  const double alpha = op.real("alpha", 1);
  const double beta = op.real("beta", 1);
  if (!ir::is_float(a.dtype()) && (alpha != std::floor(alpha) || beta != std::floor(beta))) {
    refuse("a fractional alpha or beta with integers");
  }
  const Expr y = numpy_matmul(a, b) * alpha;
  op.ignore_input(2);
  if (!op.has_input(2) || beta == 0) return y;
  const Expr c = op.input(2);
  if (c.rank() > y.rank()) reject("C has more axes than the product");
  for (int back = 1; back <= c.rank(); ++back) {
    op.require_axis("C", c, -back, y.size(-back), ir::Relation::broadcasts_to);
  }
  return reshape(y + c * beta, y.shape());
}

Expr summation(Operation& op) { return einsum(op.text("equation"), op.inputs()); }

/// Deals the rows to their groups, padded to the fullest, so that it is one batched matmul.
Expr grouped_matmul(Operation& op) {
  ir::Builder& builder = op.builder();
  const Expr x = op.input(0);
  const Expr weights = op.flag("transB") ? swap_last_axes(op.input(1)) : op.input(1);
  if (x.rank() != 2 || weights.rank() != 3) reject("its input needs 2 axes, and its weights 3");
  const Dim groups = weights.size(0);
  require_shape(op, op.input(2), {x.size(0), op.input(2).size(-1)}, "'group_indices'");
  const Expr chosen = checked_positions(op.input(2), groups);
  const Expr column = with_trailing_axes(flattened(chosen), 1);
  const Expr members = cast(equal(column, iota(builder, groups)), DType::i64);
  const Expr places = make(Op::gather_elements,
                           {make(Op::cumsum, {members}, {{"axis", 0}}), column}, {{"axis", 1}});
  const Dim room =
      op.bind_sizes(max(reduce(Op::reduce_max, flattened(places), {0}), places.scalar(0)))[0];
  const Expr slots = times_size(chosen, room) + reshape(places, chosen.shape()) - 1;
  const Expr copies =
      broadcast(reshape(x, {x.size(0), 1, x.size(1)}), joined(chosen.shape(), {x.size(1)}));
  const Expr dealt =
      scatter_rows(broadcast(x.scalar(0), {groups * room, x.size(1)}), slots, copies, "replace");
  const Expr products = make(Op::matmul, {reshape(dealt, {groups, room, x.size(1)}), weights});
  const Expr y = gather(reshape(products, {groups * room, weights.size(2)}), slots, 0);
  if (!op.has_input(3)) return y;
  require_shape(op, op.input(3), {groups, weights.size(2)}, "its bias");
  return y + gather(op.input(3), chosen, 0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Det", directly<Op::det>},
    {"Einsum", summation},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul},
    {"MatMul", matmul},
});

}  // namespace

Expr numpy_matmul(Expr a, Expr b) {
  const Expr left = a.rank() == 1 ? reshape(a, {1, a.size(0)}) : a;
  const Expr result = make(Op::matmul, {left, with_trailing_axes(b, b.rank() == 1 ? 1 : 0)});
  Integers added;
  if (a.rank() == 1) added.push_back(result.rank() - 2);
  if (b.rank() == 1) added.push_back(result.rank() - 1);
  return without_axes(result, added);
}

Family matmul_operators() { return kOperators; }

}  // namespace plait::onnx
