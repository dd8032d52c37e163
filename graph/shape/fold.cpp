#include "graph/shape/fold.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/fault.h"
#include "graph/shape/tighten.h"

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

/// 1 where `a < b`, else 0.
Dim is_less(const Builder& builder, const Dim& a, const Dim& b) {
  if (surely_at_most(builder, b, a)) return 0;
  if (a.upper() < builder.lower_bound(b)) return 1;
  return min(max(b - a, 0), 1);
}

Dim differ(const Builder& builder, const Dim& a, const Dim& b) {
  return never_equal(a, b) ? 1 : is_less(builder, a, b) + is_less(builder, b, a);
}

std::optional<Dim> select(const Dim& condition, const Dim& a, const Dim& b) {
  if (condition.is_constant()) return condition == 0 ? b : a;
  // The limits of int64, which stand for "to the end", would overflow in a sum.
  const auto is_far = [](const Dim& dim) {
    constexpr std::int64_t kFar = std::int64_t{1} << 48;
    return dim.constant() < -kFar || dim.constant() > kFar;
  };
  if (is_far(a) || is_far(b)) return std::nullopt;
  return b + condition * (a - b);
}

/// Division that truncates, which `floor_div` does not for operands of different signs.
std::optional<Dim> truncating_div(const Builder& builder, const Dim& a, const Dim& b) {
  if (builder.lower_bound(b) < 0) return std::nullopt;
  if (builder.lower_bound(a) >= 0) return floor_div(a, b);
  return floor_div(max(a, 0), b) - floor_div(max(a * -1, 0), b);
}

std::optional<Dim> compute(const Builder& builder, Op op, DType result, const Shape& x) {
  const bool logical = result == DType::boolean;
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
    case Op::sign: return min(max(x[0], -1), 1);
    case Op::pow:
      if (!x[1].is_constant() || x[1].constant() < 0 || x[1].constant() > 4) return std::nullopt;
      return product(Shape(x[1].constant(), x[0]));
    case Op::equal: return 1 - differ(builder, x[0], x[1]);
    case Op::less: return is_less(builder, x[0], x[1]);
    case Op::less_equal: return 1 - is_less(builder, x[1], x[0]);
    case Op::bit_not: return logical ? 1 - x[0] : -1 - x[0];
    case Op::bit_and: return logical ? std::optional(x[0] * x[1]) : std::nullopt;
    case Op::bit_or: return logical ? std::optional(x[0] + x[1] - x[0] * x[1]) : std::nullopt;
    case Op::bit_xor: return logical ? std::optional(differ(builder, x[0], x[1])) : std::nullopt;
    case Op::select: return select(x[0], x[1], x[2]);
    case Op::cast: return logical ? differ(builder, x[0], 0) : x[0];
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
      builder.require(need::at_least("a size that it computes", *element, 0));
    }
    // An operand that passes through stays as it is, so that it still equals the axis it came from.
    const bool is_new = std::ranges::find(arguments, *element) == arguments.end();
    result.push_back(is_new ? tighten(builder, *element) : *element);
  }
  return result;
}

/// A reduction to one element.
std::optional<Shape> reduce(const Builder& builder, const Node& node) {
  const Node* spread = builder.graph().producer(node.inputs[0], Op::broadcast);
  if (node.op == Op::reduce_sum && spread != nullptr) {
    const auto term = builder.contents(spread->inputs[0]);
    if (term && term->size() == 1)
      return Shape{term->front() * product(builder.shape(spread->output))};
  }
  const auto elements = builder.contents(node.inputs[0]);
  if (!elements || elements->empty() || node.op == Op::reduce_mean) return std::nullopt;
  const DimKind kind = node.op == Op::reduce_sum    ? DimKind::add
                       : node.op == Op::reduce_prod ? DimKind::mul
                       : node.op == Op::reduce_min  ? DimKind::min
                                                    : DimKind::max;
  Dim result = elements->front();
  for (const Dim& element : std::span(*elements).subspan(1)) result = apply(kind, result, element);
  return Shape{result};
}

std::optional<Shape> fold_contents(Builder& builder, const Node& node, const Type& type,
                                   const Integers& extents, Evaluator evaluator) {
  if (type.dtype != DType::i64 && type.dtype != DType::i32 && type.dtype != DType::boolean) {
    return std::nullopt;
  }
  if (node.op >= Op::reshape && node.op <= Op::gather) {
    return rearrange(builder, node, extents, evaluator);
  }
  try {
    if (info(node.op).elementwise) return map(builder, node, type, extents, evaluator);
    if (is_reduction(node.op) && element_count(extents) == 1) return reduce(builder, node);
  } catch (const Fault& fault) {
    // An expression that overflows, or grows too long, is left to the node's kernel.
    if (fault.code() != Code::invalid_argument && fault.code() != Code::unsupported) throw;
  }
  return std::nullopt;
}

/// An expression cannot wrap as i32 does, so a request for which it would is refused.
Dim narrow_to_i32(Builder& builder, const Dim& element) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (element.is_constant()) return static_cast<std::int32_t>(element.constant());
  builder.require(need::at_least("a size that it holds in 32 bits", element, Limits::min()));
  builder.require(need::at_most("a size that it holds in 32 bits", element, Limits::max()));
  return element;
}

/// Computes a composite of constants as the primitives that it stands for.
Bytes evaluate_expansion(const Graph& outer, Node node, Evaluator evaluator) {
  Graph graph;
  Builder builder(graph);
  for (ValueId& input : node.inputs) {
    input = builder.constant(outer.type(input), outer.values[input].data);
  }
  const ValueId result = expand(builder, node);
  for (const Node& step : graph.nodes) {
    const ValueId folded = fold_constant(builder, step, Type(graph.type(step.output)), evaluator);
    graph.values[step.output].data = graph.values[folded].data;
  }
  return graph.values[result].data;
}

}  // namespace

bool is_foldable(const Graph& graph, const Node& node) {
  return (!info(node.op).composite || picks_elements(node.op)) && !is_host(node.op) &&
         std::ranges::all_of(node.inputs, [&](ValueId id) { return graph.is_constant(id); }) &&
         node.attrs.symbolic_dims().empty();
}

ValueId fold_constant(Builder& builder, const Node& node, const Type& type, Evaluator evaluator) {
  const Graph& graph = builder.graph();
  if (info(node.op).composite) {
    return builder.constant(type, evaluate_expansion(graph, node, evaluator));
  }
  std::vector<Integers> shapes;
  shapes.reserve(node.inputs.size());
  std::vector<ConstView> views;
  for (const ValueId input : node.inputs) {
    shapes.push_back(graph.extents(input));
    views.push_back({graph.type(input).dtype, shapes.back(), graph.values[input].data.get()});
  }
  const auto extents = constants_of(type.shape);
  if (!extents) fail(Code::internal, label(node), " has constant operands and a symbolic shape");
  auto data = base::allocate(byte_count(type.dtype, *extents));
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
    for (Dim& element : *contents) element = narrow_to_i32(builder, element);
  }
  return builder.dims(*contents, type.shape, type.dtype);
}

}  // namespace plait::ir
