#include "graph/onnx/ops/formulas.h"

namespace plait::onnx {

Expr log1p(Expr x) {
  // Near 0, x / (sum - 1) undoes the rounding of the sum.
  const Expr sum = x + 1;
  const Expr logarithm = log(sum);
  const Expr corrected = select(equal(sum, x.scalar(1)), x, logarithm * (x / (sum - 1)));
  return select(less(x, x.scalar(1)), corrected, logarithm);
}

Expr expm1(Expr x) {
  const Expr power = exp(x);
  return select(less(abs(x), x.scalar(1)), tanh(x * 0.5) * (power + 1), power - 1);
}

Expr position_of(Op extreme, Expr x, int axis, bool last) {
  Expr found = equal(x, reduce(extreme, x, {axis}));
  if (ir::is_float(x.dtype())) found = found | is_nan(x);
  const Expr positions = iota(x.builder(), x.size(axis), x.rank() - axis - 1);
  const Expr nowhere = size_value(x.builder(), last ? -1 : x.size(axis));
  return reduce(last ? Op::reduce_max : Op::reduce_min, select(found, positions, nowhere), {axis});
}

}  // namespace plait::onnx
