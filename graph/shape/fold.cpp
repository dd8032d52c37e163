#include "graph/shape/fold.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/ir/fault.h"

namespace plait::ir {
namespace {

using Integers = std::vector<std::int64_t>;

void evaluate(const Node& node, const Call& call, Evaluator evaluator) {
  try {
    evaluator(call);
  } catch (const Fault& fault) {
    const Code code = fault.code() == Code::invalid_argument ? Code::invalid_model : fault.code();
    fail(code, label(node), ": ", fault.what());
  }
}

/// Runs data movement on positions in a table of the operands' elements, so that the evaluator,
/// which knows only numbers, decides where each expression ends up.
std::optional<Shape> rearrange(const Builder& builder, const Node& node, const Integers& extents,
                               Evaluator evaluator) {
  const Graph& graph = builder.graph();
  Shape table;
  std::vector<Integers> shapes(node.inputs.size());
  std::vector<Integers> positions(node.inputs.size());
  std::vector<ConstView> views;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const auto elements = builder.contents(node.inputs[i]);
    if (!elements) return std::nullopt;
    if (node.op == Op::gather && i == 1) {
      const auto indices = constants_of(*elements);
      if (!indices) return std::nullopt;
      positions[i] = *indices;
    } else {
      positions[i].resize(elements->size());
      std::iota(positions[i].begin(), positions[i].end(), std::ssize(table));
      table.insert(table.end(), elements->begin(), elements->end());
    }
    shapes[i] = graph.extents(node.inputs[i]);
    views.push_back({DType::i64, shapes[i], positions[i].data()});
  }
  Integers moved(element_count(extents));
  if (!moved.empty()) {
    evaluate(node, {node.op, node.attrs, views, {DType::i64, extents, moved.data()}}, evaluator);
  }
  Shape result;
  for (const std::int64_t position : moved) result.push_back(table[position]);
  return result;
}

std::optional<Dim> decided(bool surely_true, bool surely_false) {
  if (surely_true == surely_false) return std::nullopt;
  return surely_true ? 1 : 0;
}

/// Division that truncates, which `floor_div` does not for operands of different signs.
std::optional<Dim> truncating_div(const Builder& builder, const Dim& a, const Dim& b) {
  if (builder.lower_bound(b) < 0) return std::nullopt;
  if (builder.lower_bound(a) >= 0) return floor_div(a, b);
  return floor_div(max(a, 0), b) - floor_div(max(a * -1, 0), b);
}

std::optional<Dim> compute(const Builder& builder, Op op, DType result, const Shape& x) {
  const auto below = [&](const Dim& a, const Dim& b) { return a.upper() < builder.lower_bound(b); };
  const auto at_most = [&](const Dim& a, const Dim& b) {
    return a.upper() <= builder.lower_bound(b) || always_at_most(a, b);
  };
  const auto differ = [&](const Dim& a, const Dim& b) {
    return below(a, b) || below(b, a) || never_equal(a, b);
  };
  switch (op) {
    case Op::neg: return x[0] * -1;
    case Op::abs: return max(x[0], x[0] * -1);
    case Op::relu: return max(x[0], 0);
    case Op::add: return x[0] + x[1];
    case Op::sub: return x[0] - x[1];
    case Op::mul: return x[0] * x[1];
    case Op::min: return min(x[0], x[1]);
    case Op::max: return max(x[0], x[1]);
    case Op::div: return truncating_div(builder, x[0], x[1]);
    case Op::rem: {
      const auto quotient = truncating_div(builder, x[0], x[1]);
      if (!quotient) return std::nullopt;
      return (x[0] - *quotient * x[1]) * min(x[1], 1);
    }
    case Op::equal: return decided(x[0] == x[1], differ(x[0], x[1]));
    case Op::less: return decided(below(x[0], x[1]), at_most(x[1], x[0]));
    case Op::less_equal: return decided(at_most(x[0], x[1]), below(x[1], x[0]));
    case Op::select:
      if (!x[0].is_constant()) return std::nullopt;
      return x[0] == 0 ? x[2] : x[1];
    case Op::cast:
      if (result == DType::boolean) return decided(differ(x[0], 0), x[0] == 0);
      return x[0];
    default: return std::nullopt;
  }
}

std::optional<Shape> map(Builder& builder, const Node& node, const Type& type,
                         const Integers& extents, Evaluator evaluator) {
  std::vector<Shape> operands;
  for (const ValueId input : node.inputs) {
    const Node spread{Op::broadcast, {input}, 0, {{"shape", extents}}, node.name};
    auto elements = rearrange(builder, spread, extents, evaluator);
    if (!elements) return std::nullopt;
    operands.push_back(std::move(*elements));
  }
  Shape result;
  for (std::size_t i = 0; i < operands[0].size(); ++i) {
    Shape arguments;
    for (const Shape& operand : operands) arguments.push_back(operand[i]);
    const auto element = compute(builder, node.op, type.dtype, arguments);
    if (!element) return std::nullopt;
    // A product or a quotient of sizes is no more negative than they are, but may not look it.
    const auto is_size = [&](const Dim& dim) { return builder.lower_bound(dim) >= 0; };
    if ((node.op == Op::mul || node.op == Op::div) && std::ranges::all_of(arguments, is_size)) {
      builder.require({0, Relation::at_most, *element, label(node)});
    }
    result.push_back(*element);
  }
  return result;
}

std::optional<Shape> fold_contents(Builder& builder, const Node& node, const Type& type,
                                   const Integers& extents, Evaluator evaluator) {
  if (type.dtype != DType::i64 && type.dtype != DType::i32 && type.dtype != DType::boolean) {
    return std::nullopt;
  }
  if (info(node.op).elementwise) return map(builder, node, type, extents, evaluator);
  if (node.op >= Op::reshape && node.op <= Op::gather) {
    return rearrange(builder, node, extents, evaluator);
  }
  if ((node.op == Op::reduce_prod || node.op == Op::reduce_sum) && element_count(extents) == 1) {
    const auto elements = builder.contents(node.inputs[0]);
    if (!elements) return std::nullopt;
    if (node.op == Op::reduce_prod) return Shape{product(*elements)};
    return Shape{std::accumulate(elements->begin(), elements->end(), Dim(0))};
  }
  return std::nullopt;
}

/// An expression cannot wrap as i32 does, so a request for which it would is refused.
Dim narrow_to_i32(Builder& builder, const Node& node, const Dim& element) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (element.is_constant()) return static_cast<std::int32_t>(element.constant());
  builder.require({Limits::min(), Relation::at_most, element, label(node)});
  builder.require({element, Relation::at_most, Limits::max(), label(node)});
  return element;
}

}  // namespace

bool is_foldable(const Graph& graph, const Node& node) {
  return !info(node.op).composite && !is_host(node.op) &&
         std::ranges::all_of(node.inputs, [&](ValueId id) { return graph.is_constant(id); }) &&
         node.attrs.symbolic_dims().empty();
}

ValueId fold_constant(Builder& builder, const Node& node, const Type& type, Evaluator evaluator) {
  const Graph& graph = builder.graph();
  std::vector<Integers> shapes;
  shapes.reserve(node.inputs.size());
  std::vector<ConstView> views;
  for (const ValueId input : node.inputs) {
    shapes.push_back(graph.extents(input));
    views.push_back({graph.type(input).dtype, shapes.back(), graph.values[input].data.get()});
  }
  const auto extents = constants_of(type.shape);
  if (!extents) fail(Code::internal, label(node), " has constant operands and a symbolic shape");
  auto data = allocate(byte_count(type.dtype, *extents));
  if (element_count(*extents) > 0) {
    evaluate(node, {node.op, node.attrs, views, {type.dtype, *extents, data.get()}}, evaluator);
  }
  return builder.constant(type, std::move(data));
}

std::optional<ValueId> fold_small(Builder& builder, const Node& node, const Type& type,
                                  Evaluator evaluator) {
  const auto extents = constants_of(type.shape);
  if (!extents || element_count(*extents) > kSmallTensor) return std::nullopt;
  if (is_foldable(builder.graph(), node)) return fold_constant(builder, node, type, evaluator);
  if (!node.attrs.symbolic_dims().empty()) return std::nullopt;
  auto contents = fold_contents(builder, node, type, *extents, evaluator);
  if (!contents) return std::nullopt;
  if (type.dtype == DType::i32) {
    for (Dim& element : *contents) element = narrow_to_i32(builder, node, element);
  }
  return builder.dims(*contents, type.shape, type.dtype);
}

}  // namespace plait::ir
