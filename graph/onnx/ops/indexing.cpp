// Operators that take their indices from a tensor. Each becomes a gather or a scatter of rows.
#include "graph/onnx/ops/indexing.h"

#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using ir::Relation;

/// `x` with its first `count` axes joined.
Expr as_rows(Expr x, std::int64_t count) {
  return reshape(x, joined({ir::product(x.shape(0, count))}, x.shape_from(count)));
}

/// How many axes of `x` the batch axes and a tuple of `indices` select from.
std::int64_t indexed_axes(Operation& op, Expr x, Expr indices, std::int64_t batch) {
  const std::int64_t length = op.fixed(indices.size(-1));
  if (batch < 0 || batch >= indices.rank() || length > x.rank() - batch) {
    reject("its indices and 'batch_dims' name more axes than the data has");
  }
  return batch + length;
}

/// The row of `as_rows(x, indexed_axes(...))` that each tuple names.
Expr row_positions(Operation& op, Expr x, Expr indices, std::int64_t batch) {
  const int last = indices.rank() - 1;
  const Shape shape = indices.shape(0, last);
  Expr rows = size_value(op.builder(), 0);
  for (int axis = 0; axis < indexed_axes(op, x, indices, batch); ++axis) {
    if (axis < batch) op.require_axis("its indices", indices, axis, x.size(axis));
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
  return make(Op::gather_elements, {x, op.input(1)},
              {{"axis", checked_axis(op.integer("axis", 0), x.rank())}});
}

Expr gather_nd(Operation& op) {
  const Expr x = op.input(0);
  const Expr indices = op.input(1);
  const std::int64_t batch = op.integer("batch_dims", 0);
  const Expr rows = as_rows(x, indexed_axes(op, x, indices, batch));
  return gather(rows, row_positions(op, x, indices, batch), 0);
}

/// The mean of each element and its updates. An integer rounds down.
Expr scatter_mean(Expr x, Expr positions, Expr updates) {
  const auto sums = [&](Expr start, Expr terms) {
    return scatter_rows(start, positions, terms, "add");
  };
  const DType wide = ir::is_float(x.dtype())   ? DType::f64
                     : x.dtype() == DType::u64 ? DType::u64
                                               : DType::i64;
  const Expr one = size_value(x.builder(), 1, wide);
  const Expr counts = with_trailing_axes(
      sums(broadcast(one, {x.size(0)}), broadcast(one, positions.shape())), x.rank() - 1);
  // Dividing first keeps the sum in range.
  const Expr own = cast(x, wide);
  const Expr others = cast(updates, wide);
  const Expr shares = gather(counts, positions, 0);
  const Expr mean = sums(own / counts, others / shares);
  if (ir::is_float(wide)) return cast(mean, x.dtype());
  const Expr rest = sums(make(Op::rem, {own, counts}), make(Op::rem, {others, shares}));
  const Expr below = less(make(Op::rem, {rest, counts}), one.scalar(0));
  return cast(mean + rest / counts - cast(below, wide), x.dtype());
}

/// Writes the updates to `positions` among the first `count` axes of `x`, joined.
Expr scatter(Operation& op, Expr x, std::int64_t count, Expr positions) {
  const Expr updates = op.input(2);
  require_shape(op, updates, joined(positions.shape(), x.shape_from(count)), "its updates");
  const std::string_view how = op.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  const Expr rows = as_rows(x, count);
  return reshape(how == "mean"
                     ? scatter_mean(rows, positions, updates)
                     : scatter_rows(rows, positions, updates, how == "none" ? "replace" : how),
                 x.shape());
}

Expr scatter_elements(Operation& op) {
  const Expr x = op.input(0);
  const Expr indices = op.input(1);
  const int axis = checked_axis(op.integer("axis", 0), x.rank());
  if (indices.rank() != x.rank()) reject("its data and its indices differ in rank");
  for (int a = 0; a < x.rank(); ++a) {
    if (a != axis) op.require_axis("its indices", indices, a, x.size(a), Relation::at_most);
  }
  return scatter(op, x, x.rank(), element_positions(x, indices, axis));
}

Expr scatter_nd(Operation& op) {
  const Expr x = op.input(0);
  const Expr indices = op.input(1);
  const std::int64_t count = indexed_axes(op, x, indices, 0);
  return scatter(op, x, count, row_positions(op, x, indices, 0));
}

Expr tensor_scatter(Operation& op) {
  ir::Builder& builder = op.builder();
  const Expr cache = op.input(0);
  const Expr update = op.input(1);
  const int axis = checked_axis(op.integer("axis", -2), cache.rank());
  if (axis == 0) reject("its axis cannot be that of the batch");
  const Dim capacity = cache.size(axis);
  Shape shape = cache.shape();
  shape[axis] = update.size(axis);
  require_shape(op, update, shape, "its update");
  Expr at = iota(builder, shape[axis]);
  if (op.has_input(2)) at = at + with_trailing_axes(reshape(op.input(2), {shape[0]}), axis);
  if (op.choice("mode", {"linear", "circular"}) == "circular") {
    const Expr period = size_value(builder, capacity);
    at = make(Op::rem, {make(Op::rem, {at, period}) + period, period});
  }
  const Shape front = cache.shape(0, axis);
  const Expr lines = reshape(iota(builder, ir::product(front)), joined(front, {1}));
  const Expr positions = times_size(lines, capacity) + checked_positions(at, capacity);
  return reshape(scatter_rows(as_rows(cache, axis + 1), positions, update, "replace"),
                 cache.shape());
}

Expr reverse_sequence(Operation& op) {
  ir::Builder& builder = op.builder();
  const Expr x = op.input(0);
  const std::int64_t time = op.integer("time_axis", 0);
  const std::int64_t batch = op.integer("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time) reject("its two axes must be 0 and 1");
  const Expr given = checked_positions(reshape(op.input(1), {x.size(batch)}), x.size(time) + 1);
  const Expr lengths = with_trailing_axes(given, 1 - batch);
  const Expr own = iota(builder, x.size(time), 1 - time);
  const Expr source = select(less(own, lengths), lengths - own - 1, own);
  const Expr members = iota(builder, x.size(batch), 1 - batch);
  const Expr rows =
      time == 0 ? times_size(source, x.size(1)) + members : times_size(members, x.size(1)) + source;
  return gather(as_rows(x, 2), rows, 0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Gather", gather_slices},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
});

}  // namespace

Expr checked_positions(Expr positions, const Dim& size) {
  const Expr at = cast(positions, DType::i64);
  return checked_indices(select(less(at, at.scalar(0)), at - size_value(at.builder(), size), at),
                         size);
}

Expr scatter_rows(Expr x, Expr positions, Expr updates, std::string_view combine) {
  return make(Op::scatter, {x, flattened(positions), as_rows(updates, positions.rank())},
              {{"combine", combine}});
}

Family indexing_operators() { return kOperators; }

}  // namespace plait::onnx
