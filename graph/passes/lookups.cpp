#include "graph/passes/lookups.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/expr.h"
#include "graph/passes/match.h"

namespace plait::ir {
namespace {

/// By axis: how much the elements of `id`, the first of which is 0, rise with each step along it.
std::optional<Shape> strides_of(const Graph& graph, ValueId id, int steps_left) {
  const Node* node = graph.producer(id);
  if (node == nullptr || steps_left == 0) return std::nullopt;
  const Shape& shape = graph.shape(id);
  if (node->op == Op::iota) return Shape{1};
  Shape strides(shape.size());
  if (node->op == Op::reshape) {
    const auto axis = std::ranges::find(shape, product(shape));
    if (graph.producer(node->inputs[0], Op::iota) == nullptr || axis == shape.end())
      return std::nullopt;
    strides[axis - shape.begin()] = 1;
    return strides;
  }
  const auto add_operand = [&](ValueId operand, const Dim& factor) {
    const auto own = strides_of(graph, operand, steps_left - 1);
    for (std::size_t i = 1; own && i <= own->size(); ++i) {
      const Dim& size = graph.shape(operand)[own->size() - i];
      if (size == 1) continue;
      if (size != shape[shape.size() - i]) return false;
      strides[shape.size() - i] = strides[shape.size() - i] + (*own)[own->size() - i] * factor;
    }
    return own.has_value();
  };
  if (node->op == Op::add && add_operand(node->inputs[0], 1) && add_operand(node->inputs[1], 1))
    return strides;
  const Node* factor = node->op == Op::mul ? graph.producer(node->inputs[1], Op::dims) : nullptr;
  if (factor != nullptr && factor->attrs.dims("values").size() == 1 &&
      add_operand(node->inputs[0], factor->attrs.dims("values")[0]))
    return strides;
  return std::nullopt;
}

/// Whether `test(index, element)` holds for all elements of a constant.
template <class Test>
bool all_elements(const Graph& graph, ValueId id, const Test& test) {
  const auto& [type, data, producer] = graph.values[id];
  const std::int64_t count = element_count(graph.extents(id));
  for (std::int64_t i = 0; i < count; ++i) {
    if (!test(i, load_real(type.dtype, data.get(), i))) return false;
  }
  return true;
}

}  // namespace

std::optional<ValueId> drop_enumeration(Rewriter& b, const Node& gather) {
  constexpr int kMostSteps = 5;
  const auto strides = strides_of(b.graph(), gather.inputs[1], kMostSteps);
  if (!strides) return std::nullopt;
  const Shape shape = b.shape(gather.inputs[1]);
  Dim count = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; count = count * shape[axis]) {
    if (shape[axis] != 1 && (*strides)[axis] != count) return std::nullopt;
  }
  if (count != b.shape(gather.inputs[0])[gather.attrs.integer("axis")]) return std::nullopt;
  const Node* view = b.graph().producer(gather.inputs[0], Op::reshape);
  return b.reshape((view != nullptr ? *view : gather).inputs[0], b.shape(gather.output));
}

std::optional<ValueId> look_up_one_hot(Rewriter& b, const Node& matmul) {
  const Graph& graph = b.graph();
  const ValueId table = matmul.inputs[1];
  const Node* widening = graph.producer(matmul.inputs[0], Op::cast);
  const Node* test = widening != nullptr ? graph.producer(widening->inputs[0], Op::equal) : nullptr;
  const auto operands = test != nullptr ? split_constant(graph, *test) : std::nullopt;
  if (!operands || !graph.is_constant(table) || b.rank(table) != 2) return std::nullopt;
  const auto [positions, choices] = *operands;
  const Dim rows = b.shape(table)[0];
  Shape shape = b.shape(matmul.inputs[0]);
  shape.back() = 1;
  // Zero times infinity would spoil every row.
  if ((b.dtype(positions) != DType::i32 && b.dtype(positions) != DType::i64) ||
      b.shape(positions) != shape || product(b.shape(choices)) != rows ||
      !all_elements(graph, choices,
                    [](std::int64_t i, double x) { return x == static_cast<double>(i); }) ||
      !all_elements(graph, table, [](std::int64_t, double x) { return std::isfinite(x); }))
    return std::nullopt;
  shape.pop_back();
  const expr::Expr weights(b, table);
  const expr::Expr index = reshape(expr::Expr(b, positions), shape);
  const expr::Expr none = index.scalar(static_cast<double>(rows.constant()));
  const expr::Expr padded = pad(weights, {0, 0}, {1, 0}, "constant", weights.scalar(0));
  return gather(padded, select(less(index, index.scalar(0)), none, min(index, none)), 0).id();
}

}  // namespace plait::ir
