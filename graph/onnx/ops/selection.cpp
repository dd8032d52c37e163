// Operators that keep the elements for which a mask is true.
#include "graph/onnx/ops/selection.h"

#include <algorithm>
#include <array>

#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr non_zero(Operation& op) {
  const Expr x = op.input(0);
  Expr rest = true_positions(op, flattened(cast(x, DType::boolean)));
  const Shape row{1, rest.size(0)};
  if (x.rank() == 0) return slice_axis(reshape(rest, row), 0, 0, 0);
  std::vector<Expr> rows;
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Expr size = size_value(op.builder(), x.size(axis));
    rows.push_back(reshape(make(Op::rem, {rest, size}), row));
    rest = rest / size;
  }
  rows.push_back(reshape(rest, row));
  std::ranges::reverse(rows);
  return concat(rows, 0);
}

Expr compress(Operation& op) {
  const Expr x = op.input(0);
  const Expr mask = op.input(1);
  if (mask.dtype() != DType::boolean || mask.rank() != 1) {
    reject("its input 'condition' must be a list of bool");
  }
  const Expr positions = true_positions(op, mask);
  if (!op.has("axis")) return gather(flattened(x), positions, 0);
  return gather(x, positions, checked_axis(op.integer("axis"), x.rank()));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Compress", compress},
    {"NonZero", non_zero},
});

}  // namespace

Expr true_positions(Operation& op, Expr mask) {
  const Dim length = mask.size(0);
  const Expr ones = cast(mask, DType::i64);
  const Dim count = op.bind_sizes(reduce(Op::reduce_sum, ones, {0}))[0];
  // Each true element goes to its place in the list, counted from 1, and the others to place 0.
  const Expr places = make(Op::cumsum, {ones}, {{"axis", 0}}) * ones;
  const Expr list = make(
      Op::scatter, {broadcast(ones.scalar(0), {length + 1}), places, iota(op.builder(), length)},
      {{"combine", "replace"}});
  return slice_axis(list, 0, 1, count);
}

Family selection_operators() { return kOperators; }

}  // namespace plait::onnx
