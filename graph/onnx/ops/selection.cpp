// Operators that keep the elements for which a mask is true.
#include "graph/onnx/ops/selection.h"

#include <array>

#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Dim nonzero_count(Operation& op, Expr x) {
  const Expr ones = cast(cast(flattened(x), DType::boolean), DType::i64);
  return op.bind_sizes(reduce(Op::reduce_sum, ones, {0}))[0];
}

Expr non_zero(Operation& op) { return nonzero_coordinates(op, op.input(0)); }

Expr compress(Operation& op) {
  const Expr x = op.input(0);
  const Expr mask = op.input(1);
  if (mask.dtype() != DType::boolean || mask.rank() != 1) {
    reject("its input 'condition' must be a list of bool");
  }
  if (!op.has("axis")) return compressed(op, flattened(x), mask, 0);
  return compressed(op, x, mask, checked_axis(op.integer("axis"), x.rank()));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Compress", compress},
    {"NonZero", non_zero},
});

}  // namespace

Expr nonzero_coordinates(Operation& op, Expr x) {
  const Expr tested = x.dtype() == DType::f32 ? x : cast(x, DType::boolean);
  return make(Op::nonzero, {tested}, {{"count", nonzero_count(op, tested)}});
}

Expr compressed(Operation& op, Expr x, Expr mask, int axis) {
  return make(Op::compress, {x, mask}, {{"axis", axis}, {"count", nonzero_count(op, mask)}});
}

Family selection_operators() { return kOperators; }

}  // namespace plait::onnx
