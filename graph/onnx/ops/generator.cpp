// Operators that make a tensor from attributes and sizes.
#include <array>

#include "graph/onnx/builder/sizes.h"
#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

Expr literal(Operation& op) {
  if (op.has("value_int")) return size_value(op.builder(), op.integer("value_int"));
  if (op.has("value_float")) return reshape(real_list(op.builder(), {op.real("value_float")}), {});
  if (op.has("value_ints")) return integer_list(op.builder(), op.integers("value_ints"));
  if (op.has("value_floats")) return real_list(op.builder(), op.reals("value_floats"));
  if (op.has("value_string")) return reshape(op.strings({op.text("value_string")}), {});
  if (op.has("value_strings")) return op.strings(op.texts("value_strings"));
  if (op.has("sparse_value")) return op.sparse_tensor("sparse_value");
  return op.tensor("value");
}

Expr constant_of_shape(Operation& op) {
  const Expr value =
      op.has("value") ? reshape(op.tensor("value"), {}) : size_value(op.builder(), 0, DType::f32);
  return broadcast(value, op.sizes_input(0, "input"));
}

/// The one whole number that an input holds, in terms of the symbols.
std::optional<Dim> whole_number(Expr x) {
  const auto fractions = fractions_of(x);
  if (!fractions || fractions->size() != 1 || fractions->front().denominator != 1) return {};
  return fractions->front().numerator;
}

/// For any start, limit and delta. It costs a binding in mid-run unless all are constant.
Dim counted_length(Operation& op) {
  const DType wide = ir::is_float(op.input(0).dtype()) ? DType::f64 : DType::i64;
  const auto operand = [&](std::size_t index) { return reshape(cast(op.input(index), wide), {1}); };
  const Expr distance = operand(1) - operand(0);
  const Expr delta = operand(2);
  const Expr direction = make(Op::sign, {delta});
  const Expr length =
      wide == DType::f64 ? make(Op::ceil, {distance / delta}) : (distance - direction) / delta + 1;
  const Expr moves = ~equal(delta, delta.scalar(0));
  const Expr counted =
      select(moves & less(delta.scalar(0), distance * direction), length, length.scalar(0));
  const Shape sizes =
      op.bind_sizes(concat({cast(counted, DType::i64), cast(moves, DType::i64)}, 0));
  op.require(need::that(sizes[1], ir::Relation::equal, 1, "its input 'delta' must not be 0"));
  op.require(need::at_most("the length of the range", sizes[0], std::int64_t{1} << 48));
  return sizes[0];
}

Dim range_length(Operation& op) {
  const auto start = whole_number(op.input(0));
  const auto limit = whole_number(op.input(1));
  const auto step = whole_number(op.input(2));
  if (!start || !limit || !step || !step->is_constant()) return counted_length(op);
  if (*step == 0) reject("its input 'delta' is 0");
  const Dim direction = step->constant() > 0 ? 1 : -1;
  return ir::ceil_div(ir::max((*limit - *start) * direction, 0),
                      ir::min(*step * direction, std::int64_t{1} << 60));
}

Expr range(Operation& op) {
  op.ignore("stash_type");
  const Expr positions = iota(op.builder(), range_length(op));
  const Expr start = widened(reshape(op.input(0), {}));
  const Expr delta = widened(reshape(op.input(2), {}));
  Expr values = cast(positions, start.dtype());
  if (constant_reals(delta) != std::vector{1.0}) values = values * delta;
  if (constant_reals(start) != std::vector{0.0}) values = values + start;
  return cast(values, op.input(0).dtype());
}

/// For each element of the last two axes, the number of its diagonal: column - row.
Expr diagonals(Expr x) { return iota(x.builder(), x.size(-1)) - iota(x.builder(), x.size(-2), 1); }

Expr eye_like(Operation& op) {
  const Expr x = op.input(0);
  if (x.rank() != 2) reject("its input must have 2 axes");
  const Expr columns =
      iota(op.builder(), x.size(0), 1) + size_value(op.builder(), op.integer("k", 0));
  const Expr ones = equal(iota(op.builder(), x.size(1)), columns);
  return cast(ones, op.has("dtype") ? element_type(op.integer("dtype")) : x.dtype());
}

Expr triangle(Operation& op) {
  const Expr x = op.input(0);
  const Expr k = op.has_input(1) ? reshape(op.input(1), {}) : size_value(op.builder(), 0);
  const Expr kept =
      op.flag("upper", true) ? less_equal(k, diagonals(x)) : less_equal(diagonals(x), k);
  return select(kept, x, x.scalar(0));
}

Expr one_hot(Operation& op) {
  const Expr given = cast(op.input(0), DType::i64);
  auto depth = whole_number(op.input(1));
  if (!depth) depth = op.bind_sizes(cast(reshape(op.input(1), {}), DType::i64))[0];
  const int axis = checked_axis(op.integer("axis", -1), given.rank() + 1);
  Expr indices = reshape(given, joined(joined(given.shape(0, axis), {1}), given.shape_from(axis)));
  if (op.opset() >= 11) {
    const Expr wrapped = indices + size_value(op.builder(), *depth);
    indices = select(less(indices, indices.scalar(0)), wrapped, indices);
  }
  const Expr values = reshape(op.input(2), {2});
  const Expr hot = equal(indices, iota(op.builder(), *depth, given.rank() - axis));
  return select(hot, slice_axis(values, 0, 1, 1), slice_axis(values, 0, 0, 1));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Constant", literal},
    {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},
    {"OneHot", one_hot},
    {"Range", range},
    {"Trilu", triangle},
});

}  // namespace

Family generator_operators() { return kOperators; }

}  // namespace plait::onnx
