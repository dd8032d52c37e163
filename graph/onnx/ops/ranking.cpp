// Operators that sort.
#include <array>
#include <limits>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/selection.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr top_k(Operation& op) {
  const Expr x = op.input(0);
  const int axis = checked_axis(op.integer("axis", -1), x.rank());
  const Dim count = op.opset() < 10 ? op.integer("k") : one_size(op, 1, "K");
  // The results are always in order.
  op.ignore("sorted");
  const Expr rows = move_axis(x, axis, x.rank() - 1);
  const Expr found = make(Op::top_k, {with_trailing_axes(rows, 1)},
                          {{"count", count}, {"largest", op.flag("largest", true)}});
  op.set_output(1, move_axis(found, x.rank() - 1, axis));
  return move_axis(along_rows(rows, found), x.rank() - 1, axis);
}

/// The positions of the rows of a matrix, in rising order of those rows.
Expr sorted_order(Expr rows) { return make(Op::top_k, {rows}, {{"count", rows.size(0)}}); }

Expr inverse_permutation(Expr order) {
  return scatter_rows(order, order, iota(order.builder(), order.size(0)), "replace");
}

/// Whether each row differs from the one before it. NaN equals NaN.
Expr starts_of_runs(Expr rows) {
  const Expr positions = iota(rows.builder(), rows.size(0));
  const Expr previous = gather(rows, positions - 1, 0);
  Expr same = equal(rows, previous);
  if (ir::is_float(rows.dtype())) same = same | (is_nan(rows) & is_nan(previous));
  return ~without_axes(reduce(Op::reduce_min, same, {1}), {1}) |
         equal(positions, positions.scalar(0));
}

Expr unique(Operation& op) {
  const Expr x = op.has("axis") ? op.input(0) : flattened(op.input(0));
  const int axis = checked_axis(op.integer("axis", 0), x.rank());
  const Expr slices = move_axis(x, axis, 0);
  const Expr rows = reshape(slices, {x.size(axis), ir::product(slices.shape_from(1))});
  const Expr order = sorted_order(rows);
  const Expr is_new = starts_of_runs(gather(rows, order, 0));
  const Expr runs = make(Op::cumsum, {cast(is_new, DType::i64)}, {{"axis", 0}}) - 1;
  Expr inverse = scatter_rows(order, order, runs, "replace");
  Expr firsts = gather(order, true_positions(op, is_new), 0);
  if (!op.flag("sorted", true)) {
    const Expr by_appearance = sorted_order(with_trailing_axes(firsts, 1));
    firsts = gather(firsts, by_appearance, 0);
    inverse = gather(inverse_permutation(by_appearance), inverse, 0);
  }
  op.set_output(1, firsts);
  op.set_output(2, inverse);
  op.set_output(3, scatter_rows(broadcast(firsts.scalar(0), firsts.shape()), inverse,
                                broadcast(firsts.scalar(1), inverse.shape()), "add"));
  return gather(x, firsts, axis);
}

Expr non_max_suppression(Operation& op) {
  Expr boxes = op.input(0);
  const Expr scores = op.input(1);
  if (op.flag("center_point_box")) {
    const Expr centres = slice_axis(boxes, 2, 0, 2);
    const Expr halves = slice_axis(boxes, 2, 2, boxes.size(2) - 2) * 0.5;
    boxes = concat({centres - halves, centres + halves}, 2);
  }
  const auto setting = [&](std::size_t index, Expr fallback) {
    return op.has_input(index) ? reshape(op.input(index), {}) : fallback;
  };
  const Expr kept =
      make(Op::suppress, {boxes, scores, setting(3, boxes.scalar(0)),
                          setting(4, boxes.scalar(-std::numeric_limits<double>::infinity())),
                          setting(2, size_value(op.builder(), 0))});
  const Expr all = flattened(kept);
  const Expr places = with_trailing_axes(true_positions(op, less_equal(all.scalar(0), all)), 1);
  const Expr rows = places / size_value(op.builder(), kept.size(2));
  const Expr classes = size_value(op.builder(), kept.size(1));
  return concat({rows / classes, make(Op::rem, {rows, classes}), gather(all, places, 0)}, 1);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"NonMaxSuppression", non_max_suppression},
    {"TopK", top_k},
    {"Unique", unique},
});

}  // namespace

Family ranking_operators() { return kOperators; }

}  // namespace plait::onnx
