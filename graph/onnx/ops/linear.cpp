// Matrix products.
#include <array>
#include <cmath>

#include "graph/onnx/ops/einsum.h"
#include "graph/onnx/ops/products.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr matmul(Operation& op) { return matrix_product(op.input(0), op.input(1)); }

Expr gemm(Operation& op) {
  Expr a = op.input(0);
  Expr b = op.input(1);
  if (b.rank() != 2 || (a.rank() != 2 && op.opset() < 29)) reject("A and B must have 2 axes");
  if (op.flag("transA") && a.rank() > 1) a = swap_last_axes(a);
  if (op.flag("transB")) b = swap_last_axes(b);
  const double alpha = op.real("alpha", 1);
  const double beta = op.real("beta", 1);
  if (!ir::is_float(a.dtype()) && (alpha != std::floor(alpha) || beta != std::floor(beta))) {
    refuse("a fractional alpha or beta with integers");
  }
  const Expr y = matrix_product(a, b) * alpha;
  op.ignore_input(2);
  if (!op.has_input(2) || beta == 0) return y;
  const Expr c = op.input(2);
  if (c.rank() > y.rank()) reject("C has more axes than the product");
  for (int back = 1; back <= c.rank(); ++back) {
    op.require(c.size(-back), ir::Relation::broadcasts_to, y.size(-back));
  }
  return reshape(y + c * beta, y.shape());
}

Expr summation(Operation& op) { return einsum(op.text("equation"), op.inputs()); }

constexpr auto kOperators = std::to_array<Operator>({
    {"Einsum", summation},
    {"Gemm", gemm},
    {"MatMul", matmul},
});

}  // namespace

Expr matrix_product(Expr a, Expr b) {
  const Expr left = a.rank() == 1 ? reshape(a, {1, a.size(0)}) : a;
  const Expr result = make(Op::matmul, {left, with_trailing_axes(b, b.rank() == 1 ? 1 : 0)});
  Integers added;
  if (a.rank() == 1) added.push_back(result.rank() - 2);
  if (b.rank() == 1) added.push_back(result.rank() - 1);
  return without_axes(result, added);
}

Family linear_operators() { return kOperators; }

}  // namespace plait::onnx
