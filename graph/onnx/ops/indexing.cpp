// Operators that take their indices from a tensor. Each becomes a gather or a scatter of rows.
#include <array>

#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using ir::Relation;

/// Indices into an axis of `size` elements, as i64 counted from the front. Looking them up checks
/// each against its own axis; in a combined index, a bad one could name another element.
Expr checked_indices(Expr indices, const Dim& size) {
  return gather(iota(indices.builder(), size), indices, 0);
}

Expr times_size(Expr x, const Dim& size) {
  return size == 1 ? x : x * size_value(x.builder(), size);
}

/// `x` with its first `count` axes joined.
Expr as_rows(Expr x, std::int64_t count) {
  return reshape(x, joined({ir::product(x.shape(0, count))}, x.shape_from(count)));
}

/// The position in the flattened `x` that each element of `indices` names: its own, but for `axis`.
Expr element_positions(Operation& op, Expr x, Expr indices) {
  const int axis = checked_axis(op.integer("axis", 0), x.rank());
  if (indices.rank() != x.rank()) reject("its data and its indices differ in rank");
  const auto stride = [&](int a) { return ir::product(x.shape_from(a + 1)); };
  Expr positions = times_size(checked_indices(indices, x.size(axis)), stride(axis));
  for (int a = 0; a < x.rank(); ++a) {
    if (a == axis) continue;
    op.require(indices.size(a), Relation::at_most, x.size(a));
    if (indices.size(a) == 1) continue;
    const Expr own = iota(op.builder(), indices.size(a), x.rank() - a - 1);
    positions = positions + times_size(own, stride(a));
  }
  return positions;
}

/// How many axes of `x` the batch axes and a tuple of `indices` select from.
std::int64_t indexed_axes(Expr x, Expr indices, std::int64_t batch) {
  const Dim length = indices.size(-1);
  if (!length.is_constant()) refuse("a dynamic last axis in its indices");
  if (batch < 0 || batch >= indices.rank() || length.constant() > x.rank() - batch) {
    reject("its indices and 'batch_dims' name more axes than the data has");
  }
  return batch + length.constant();
}

/// The row of `as_rows(x, indexed_axes(...))` that each tuple names.
Expr row_positions(Operation& op, Expr x, Expr indices, std::int64_t batch) {
  const int last = indices.rank() - 1;
  const Shape shape = indices.shape(0, last);
  Expr rows = size_value(op.builder(), 0);
  for (int axis = 0; axis < indexed_axes(x, indices, batch); ++axis) {
    if (axis < batch) op.require(indices.size(axis), Relation::equal, x.size(axis));
    const Expr coordinate =
        axis < batch ? iota(op.builder(), x.size(axis), last - axis - 1)
                     : checked_indices(reshape(slice_axis(indices, last, axis - batch, 1), shape),
                                       x.size(axis));
    rows = axis == 0 ? coordinate : times_size(rows, x.size(axis)) + coordinate;
  }
  return broadcast(rows, shape);
}

Expr gather_slices(Operation& op) {
  const Expr x = op.input(0);
  return gather(x, op.input(1), checked_axis(op.integer("axis", 0), x.rank()));
}

Expr gather_elements(Operation& op) {
  const Expr x = op.input(0);
  return gather(as_rows(x, x.rank()), element_positions(op, x, op.input(1)), 0);
}

Expr gather_nd(Operation& op) {
  const Expr x = op.input(0);
  const Expr indices = op.input(1);
  const std::int64_t batch = op.integer("batch_dims", 0);
  const Expr rows = as_rows(x, indexed_axes(x, indices, batch));
  return gather(rows, row_positions(op, x, indices, batch), 0);
}

/// Writes the updates to `positions` among the first `count` axes of `x`, joined.
Expr scatter(Operation& op, Expr x, std::int64_t count, Expr positions) {
  const Expr updates = op.input(2);
  const Shape expected = joined(positions.shape(), x.shape_from(count));
  if (updates.rank() != std::ssize(expected)) {
    reject("its updates must have ", expected.size(), " axes");
  }
  for (int a = 0; a < updates.rank(); ++a)
    op.require(updates.size(a), Relation::equal, expected[a]);
  std::string_view combine = op.choice("reduction", {"none", "add", "mul", "min", "max"});
  if (combine == "none") combine = "replace";
  const std::vector<Expr> operands{as_rows(x, count), as_rows(positions, positions.rank()),
                                   as_rows(updates, positions.rank())};
  return reshape(make(Op::scatter, operands, {{"combine", combine}}), x.shape());
}

Expr scatter_elements(Operation& op) {
  const Expr x = op.input(0);
  return scatter(op, x, x.rank(), element_positions(op, x, op.input(1)));
}

Expr scatter_nd(Operation& op) {
  const Expr x = op.input(0);
  const Expr indices = op.input(1);
  const std::int64_t count = indexed_axes(x, indices, 0);
  return scatter(op, x, count, row_positions(op, x, indices, 0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Gather", gather_slices},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
});

}  // namespace

Family indexing_operators() { return kOperators; }

}  // namespace plait::onnx
