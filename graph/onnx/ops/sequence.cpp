// Operators on sequences and optionals.
#include <array>
#include <numeric>

#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"
#include "graph/onnx/values.h"

namespace plait::onnx {
namespace {

using Data = std::vector<OnnxValue>;

/// A split into more parts than this is packed, even if their number is known.
constexpr std::int64_t kLongestList = 1024;

std::optional<Expr> position(Operation& op, std::size_t index) {
  return op.has_input(index) ? std::optional(op.input(index)) : std::nullopt;
}

Data empty(Operation& op) { return {sequence_of(element_type(op.integer("dtype", 1)), {})}; }

Data construct(Operation& op) { return {sequence_of(op.input(0).dtype(), op.inputs())}; }

Data insert(Operation& op) {
  return {inserted(op.body(), op.sequence(0), op.input(1), position(op, 2))};
}

Data erase(Operation& op) { return {erased(op.body(), op.sequence(0), position(op, 1))}; }

Expr at(Operation& op) { return item_at(op.body(), op.sequence(0), op.input(1)); }

Expr length(Operation& op) { return size_value(op.builder(), op.sequence(0).length()); }

/// Parts of `chunk` along the axis, and a shorter last one, however many that makes.
Sequence split_evenly(Body& body, Expr x, int axis, const Dim& chunk, bool keep_axis) {
  const Dim whole = ir::floor_div(x.size(axis), chunk);
  const Dim rest = x.size(axis) - whole * chunk;
  const Shape front = x.shape(0, axis);
  const Shape back = x.shape_from(axis + 1);
  const auto rows = [&](const Dim& size, const Dim& count) {
    return shape_rows(body, joined(keep_axis ? joined(front, {size}) : front, back), count);
  };
  const Expr blocks = reshape(slice_axis(x, axis, 0, whole * chunk),
                              {ir::product(front), whole, chunk * ir::product(back)});
  const Expr last = slice_axis(x, axis, whole * chunk, rest);
  return {x.dtype(), keep_axis ? x.rank() : x.rank() - 1,
          Packed{concat({rows(chunk, whole), rows(rest, ir::min(rest, 1))}, 0),
                 concat({flattened(transpose(blocks, {1, 0, 2})), flattened(last)}, 0)}};
}

Data split(Operation& op) {
  const Expr x = op.input(0);
  const int axis = checked_axis(op.integer("axis", 0), x.rank());
  const bool keep_axis = op.flag("keepdims", true) || op.has_input(1);
  Shape sizes = op.has_input(1) ? op.sizes_input(1, "split") : Shape{1};
  if (!op.has_input(1) || op.input(1).rank() == 0) {
    const Dim chunk = sizes[0];
    op.require(need::at_least("the size of a part", chunk, 1));
    const Dim count = ir::ceil_div(x.size(axis), chunk);
    if (!count.is_constant() || count.constant() > kLongestList) {
      return {split_evenly(op.body(), x, axis, chunk, keep_axis)};
    }
    sizes.assign(count.constant(), chunk);
    if (!sizes.empty()) sizes.back() = x.size(axis) - chunk * (count - 1);
  }
  std::vector<Expr> items;
  const Dim total = std::accumulate(sizes.begin(), sizes.end(), Dim(0));
  op.require(need::that(total, ir::Relation::equal, x.size(axis), "axis ", axis, " has size ",
                        x.size(axis), ", and its parts add up to ", total));
  Dim start = 0;
  for (const Dim& size : sizes) {
    const Expr item = slice_axis(x, axis, start, size);
    items.push_back(keep_axis ? item : without_axes(item, {axis}));
    start = start + size;
  }
  return {sequence_of(x.dtype(), std::move(items))};
}

/// Fails the request unless all items have the sizes of the first, on every axis but `free_axis`.
void require_alike(Operation& op, const Packed& items, int free_axis) {
  const Expr differs = ~equal(items.shapes, slice_axis(items.shapes, 0, 0, 1));
  const Expr is_free =
      equal(iota(op.builder(), ir::kPackedRow),
            size_value(op.builder(), free_axis < 0 ? ir::kPackedRow : 1 + free_axis));
  const Expr count = reduce(Op::reduce_sum, cast(differs & ~is_free, DType::i64), {0, 1});
  op.require(need::that(op.bind_sizes(count)[0], ir::Relation::equal, 0,
                        "the items' shapes differ, and must be equal",
                        free_axis < 0 ? "" : base::str(" but for axis ", free_axis)));
}

/// `shape` is that of the first item.
Expr join_packed(Operation& op, const Packed& items, Shape shape, int axis) {
  const Expr lengths = reshape(slice_axis(items.shapes, 1, 1 + axis, 1), {items.shapes.size(0)});
  const Dim total = shape[axis] = op.bind_sizes(reduce(Op::reduce_sum, lengths, {0}))[0];
  if (axis == 0) return reshape(items.elements, shape);

  const Dim outer = ir::product(std::span(shape).first(axis));
  const Dim inner = ir::product(std::span(shape).subspan(axis + 1));
  const Expr ends = make(Op::cumsum, {lengths}, {{"axis", 0}});
  const Expr marks =
      make(Op::scatter,
           {broadcast(ends.scalar(0), {total + 1}), ends, broadcast(ends.scalar(1), ends.shape())},
           {{"combine", "add"}});
  const Expr owners = slice_axis(make(Op::cumsum, {marks}, {{"axis", 0}}), 0, 0, total);
  const Expr starts = gather(ends - lengths, owners, 0);
  const Expr rows = starts * size_value(op.builder(), outer - 1) + iota(op.builder(), total) +
                    iota(op.builder(), outer, 1) * gather(lengths, owners, 0);
  return reshape(gather(reshape(items.elements, {outer * total, inner}), rows, 0), shape);
}

Expr join(Operation& op) {
  const Sequence sequence = op.sequence(0);
  const bool new_axis = op.flag("new_axis");
  const Expr first = item_at(op.body(), sequence, size_value(op.builder(), 0));
  const int axis = checked_axis(op.integer("axis"), first.rank() + (new_axis ? 1 : 0));
  if (sequence.list() != nullptr) {
    std::vector<Expr> parts;
    for (const Expr x : *sequence.list()) {
      parts.push_back(
          new_axis ? reshape(x, joined(joined(x.shape(0, axis), {1}), x.shape_from(axis))) : x);
    }
    return concat(parts, axis);
  }
  const Packed items = packed(op.body(), sequence);
  require_alike(op, items, new_axis ? -1 : axis);
  if (!new_axis) return join_packed(op, items, first.shape(), axis);
  Integers perm = axis_range(1, first.rank() + 1);
  perm.insert(perm.begin() + axis, 0);
  return transpose(reshape(items.elements, joined({sequence.length()}, first.shape())), perm);
}

Data wrap(Operation& op) {
  if (!op.has_input(0)) {
    const Kind kind = kind_declared(op.type("type"));
    return {Optional{truth(op.body(), false), kind.form == ir::Form::sequence,
                     sequence_of(kind.dtype, {})}};
  }
  op.ignore("type");
  if (std::holds_alternative<Sequence>(op.onnx_value(0))) {
    return {Optional{truth(op.body(), true), true, op.sequence(0)}};
  }
  return {Optional{truth(op.body(), true), false, sequence_of(op.input(0).dtype(), {op.input(0)})}};
}

Expr has_element(Operation& op) {
  if (!op.has_input(0)) return truth(op.body(), false);
  const OnnxValue onnx_value = op.onnx_value(0);
  const auto* optional = std::get_if<Optional>(&onnx_value);
  return optional != nullptr ? optional->present : truth(op.body(), true);
}

Data unwrap(Operation& op) {
  const OnnxValue onnx_value = op.onnx_value(0);
  const auto* optional = std::get_if<Optional>(&onnx_value);
  return {optional != nullptr ? content_of(op.body(), *optional) : onnx_value};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConcatFromSequence", join},
    {"Optional", wrap},
    {"OptionalGetElement", unwrap},
    {"OptionalHasElement", has_element},
    {"SequenceAt", at},
    {"SequenceConstruct", construct},
    {"SequenceEmpty", empty},
    {"SequenceErase", erase},
    {"SequenceInsert", insert},
    {"SequenceLength", length},
    {"SplitToSequence", split},
});

}  // namespace

Family sequence_operators() { return kOperators; }

}  // namespace plait::onnx
