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
  const Expr rows = move_axis(with_trailing_axes(x, 1), axis, x.rank() - 1);
  const Expr found =
      make(Op::top_k, {rows}, {{"count", count}, {"largest", op.flag("largest", true)}});
  const Expr indices = move_axis(found, x.rank() - 1, axis);
  op.set_output(1, indices);
  return make(Op::gather_elements, {x, indices}, {{"axis", axis}});
}

Expr unique(Operation& op) {
  const Expr x = op.has("axis") ? op.input(0) : flattened(op.input(0));
  const int axis = checked_axis(op.integer("axis", 0), x.rank());
  const Expr slices = move_axis(x, axis, 0);
  const Expr rows = reshape(slices, {x.size(axis), ir::product(slices.shape_from(1))});
  const Expr distances =
      make(Op::first_equal, {rows.dtype() == DType::string ? cast(rows, DType::i64) : rows});
  Expr firsts = flattened(nonzero_coordinates(op, equal(distances, distances.scalar(0))));
  const Dim count = firsts.size(0);
  if (op.flag("sorted", true)) {
    firsts = gather(firsts, make(Op::top_k, {gather(rows, firsts, 0)}, {{"count", count}}), 0);
  }
  const Expr numbers = scatter_rows(distances, firsts, iota(op.builder(), count), "replace");
  const Expr inverse = gather(numbers, iota(op.builder(), rows.size(0)) - distances, 0);
  op.set_output(1, firsts);
  op.set_output(2, inverse);
  op.set_output(3, scatter_rows(broadcast(firsts.scalar(0), firsts.shape()), inverse,
                                broadcast(firsts.scalar(1), inverse.shape()), "add"));
  return gather(x, firsts, axis);
}

/// The most boxes that one class of one image can keep.
Dim most_kept(Operation& op, Expr scores, Expr least, Expr most) {
  constexpr std::int64_t kFew = 1024;
  const auto known = op.builder().contents(most.id());
  if (known && ir::always_at_most(known->front(), kFew)) {
    return ir::min(ir::max(known->front(), 0), scores.size(2));
  }
  const Expr candidates = reduce(Op::reduce_sum, cast(less(least, scores), DType::i64), {2});
  const Expr longest = reduce(Op::reduce_max, flattened(candidates), {0});
  return op.bind_sizes(max(min(longest, most), most.scalar(0)))[0];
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
  const Expr least = setting(4, boxes.scalar(-std::numeric_limits<double>::infinity()));
  const Dim room = most_kept(op, scores, least, setting(2, size_value(op.builder(), 0)));
  const Expr most = size_value(op.builder(), room);
  // A device that fuses the slice never stores the long rows.
  const Expr kept = slice_axis(
      make(Op::suppress, {boxes, scores, setting(3, boxes.scalar(0)), least, most}), 2, 0, room);
  const Expr places = nonzero_coordinates(op, less_equal(kept.scalar(0), kept));
  const auto row = [&](int index) { return slice_axis(places, 0, index, 1); };
  const Expr at = times_size(times_size(row(0), kept.size(1)) + row(1), room) + row(2);
  return swap_last_axes(concat({row(0), row(1), gather(flattened(kept), at, 0)}, 0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"NonMaxSuppression", non_max_suppression},
    {"TopK", top_k},
    {"Unique", unique},
});

}  // namespace

Family ranking_operators() { return kOperators; }

}  // namespace plait::onnx
