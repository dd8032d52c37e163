#include <algorithm>
#include <tuple>

#include "graph/passes/attention.h"
#include "graph/passes/lookups.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

ValueId reshape(Rewriter& b, ValueId x, const Shape& shape) {
  if (const Node* inner = b.graph().producer(x, Op::reshape)) x = inner->inputs[0];
  return b.reshape(x, shape);
}

/// Exporters flatten the rows around a Gemm. Without that, what follows can be fused into it.
std::optional<ValueId> unflattened_matmul(Rewriter& b, const Node& node) {
  const Graph& graph = b.graph();
  Shape shape = b.shape(node.output);
  ValueId x = node.inputs[0];
  std::optional<ValueId> bias;
  if (shape.size() < 2 || !b.has_one_use(x)) return std::nullopt;
  if (const Node* sum = graph.producer(x, Op::add)) {
    const auto operands = split_constant(graph, *sum);
    if (!operands || b.shape(operands->second) != Shape{shape.back()}) return std::nullopt;
    std::tie(x, bias) = *operands;
  }
  const Node* found = graph.producer(x, Op::matmul);
  if (found == nullptr || !b.has_one_use(x) || b.rank(x) != 2 || b.shape(x)[1] != shape.back() ||
      !never_equal(shape.back(), 0) || graph.producer(found->inputs[0], Op::reshape) == nullptr) {
    return std::nullopt;
  }
  const Node product = *found;
  b.set_name(product.name);
  shape.back() = b.shape(product.inputs[0])[1];
  x = b.add(Op::matmul, {reshape(b, product.inputs[0], shape), product.inputs[1]});
  return bias ? b.add(Op::add, {x, *bias}) : x;
}

ValueId transpose(Rewriter& b, const Node& node) {
  ValueId x = node.inputs[0];
  std::vector<std::int64_t> perm = node.attrs.integers("perm");
  if (const Node* inner = b.graph().producer(x, Op::transpose)) {
    const std::vector<std::int64_t> first = inner->attrs.integers("perm");
    for (std::int64_t& axis : perm) axis = first[axis];
    x = inner->inputs[0];
  }
  std::vector<std::int64_t> moved = perm;
  std::erase_if(moved, [&](std::int64_t axis) { return b.graph().shape(x)[axis] == 1; });
  return std::ranges::is_sorted(moved) ? reshape(b, x, b.shape(node.output)) : b.transpose(x, perm);
}

/// The operand of a concatenation, where a slice with steps of 1 takes just that out again.
std::optional<ValueId> part_of_concat(Rewriter& b, const Node& slice) {
  const Node* concat = b.graph().producer(slice.inputs[0], Op::concat);
  if (concat == nullptr) return std::nullopt;
  const std::int64_t axis = concat->attrs.integer("axis");
  Shape starts(b.rank(slice.output));
  for (const ValueId part : concat->inputs) {
    if (b.type(part) == b.type(slice.output) && starts == slice.attrs.dims("starts")) return part;
    starts[axis] = starts[axis] + b.shape(part)[axis];
  }
  return std::nullopt;
}

ValueId unbroadcast(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id, Op::broadcast);
  return node != nullptr ? node->inputs[0] : id;
}

/// Does element-wise work before its operands are broadcast, and broadcasts the result if need be.
std::optional<ValueId> delay_broadcast(Rewriter& b, const Node& node) {
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    // A size that may or may not be 1 would be carried into the result's shape.
    const ValueId source = unbroadcast(b.graph(), input);
    const Shape& from = b.graph().shape(source);
    if (std::equal(from.rbegin(), from.rend(), b.graph().shape(input).rbegin(),
                   [](const Dim& own, const Dim& all) { return own == 1 || own == all; })) {
      input = source;
    }
  }
  if (inputs == node.inputs) return std::nullopt;
  return b.broadcast(b.add(node.op, inputs, node.attrs), b.shape(node.output));
}

std::optional<ValueId> absorb_padding(Rewriter& b, Node conv) {
  const Node* pad = b.graph().producer(conv.inputs[0], Op::pad);
  if (pad == nullptr || conv.attrs.flag("channels_last") || pad->attrs.text("mode") != "constant" ||
      scalar_value(b.graph(), pad->inputs[1]) != 0) {
    return std::nullopt;
  }
  // Libraries, which devices call for these forms, refuse an empty image.
  const bool is_plain = b.rank(conv.inputs[0]) <= 4 && b.graph().is_constant(conv.inputs[1]);
  const Shape image = b.shape(pad->inputs[0]);
  if (!is_plain && !std::all_of(image.begin() + 2, image.end(),
                                [](const Dim& size) { return never_equal(size, 0); }))
    return std::nullopt;
  for (const std::string side : {"before", "after"}) {
    const Shape& added = pad->attrs.dims(side);
    if (added[0] != 0 || added[1] != 0) return std::nullopt;
    Shape pads = conv.attrs.dims("pads_" + side);
    for (std::size_t i = 0; i < pads.size(); ++i) pads[i] = pads[i] + added[i + 2];
    conv.attrs.set({"pads_" + side, pads});
  }
  conv.inputs[0] = pad->inputs[0];
  const ValueId result = b.add(Op::conv, conv.inputs, conv.attrs);
  return b.reshape(result, b.shape(conv.output));
}

std::optional<ValueId> attention(Rewriter& b, Node node) {
  if (node.inputs.size() < 4 || b.graph().producer(node.inputs[3], Op::broadcast) == nullptr) {
    return share_heads(b, node);
  }
  node.inputs[3] = unbroadcast(b.graph(), node.inputs[3]);
  const auto shared = share_heads(b, node);
  return shared ? *shared : b.add(Op::attention, node.inputs, node.attrs);
}

std::optional<ValueId> arithmetic(Rewriter& b, const Node& node) {
  const Graph& graph = b.graph();
  const ValueId x = node.inputs[0];
  if (graph.type(x) != graph.type(node.output)) return std::nullopt;
  const std::optional<double> number = scalar_value(graph, node.inputs[1]);
  if (number == 1) return x;
  if (node.op != Op::pow) return std::nullopt;
  if (number == 2) return b.add(Op::mul, {x, x});
  if (number == 3) return b.add(Op::mul, {b.add(Op::mul, {x, x}), x});
  if (number == 4) {
    const ValueId square = b.add(Op::mul, {x, x});
    return b.add(Op::mul, {square, square});
  }
  if (number == -1 && is_float(b.dtype(x))) return b.add(Op::div, {b.scalar(b.dtype(x), 1), x});
  return std::nullopt;
}

/// Transformers builds a mask from tests that always hold, which makes it differ by query.
std::optional<ValueId> logic(Rewriter& b, const Node& node) {
  const Graph& graph = b.graph();
  const Shape shape = b.shape(node.output);
  if (node.op == Op::bit_and) {
    for (std::size_t i = 0; i < 2 && b.dtype(node.output) == DType::boolean; ++i) {
      if (scalar_value(graph, unbroadcast(graph, node.inputs[i])).value_or(0) != 0)
        return b.broadcast(node.inputs[1 - i], shape);
    }
    return std::nullopt;
  }
  const Node* view = graph.producer(node.inputs[1], Op::reshape);
  if (scalar_value(graph, node.inputs[0]) != 0 ||
      graph.producer(view != nullptr ? view->inputs[0] : node.inputs[1], Op::iota) == nullptr)
    return std::nullopt;
  return b.broadcast(b.scalar(DType::boolean, 1), shape);
}

std::optional<ValueId> simplify_node(Rewriter& b, const Node& node) {
  const auto keeps_type = [&] { return b.type(node.inputs[0]) == b.type(node.output); };
  switch (node.op) {
    case Op::reshape:
      if (const auto product = unflattened_matmul(b, node)) return product;
      return reshape(b, node.inputs[0], b.shape(node.output));
    case Op::conv: return absorb_padding(b, node);
    case Op::attention: return attention(b, node);
    case Op::gather: return drop_enumeration(b, node);
    case Op::matmul: return look_up_one_hot(b, node);
    case Op::less_equal:
    case Op::bit_and:
      if (const auto simpler = logic(b, node)) return simpler;
      break;
    case Op::transpose: return transpose(b, node);
    case Op::mul:
    case Op::div:
    case Op::pow:
      if (const auto simpler = arithmetic(b, node)) return simpler;
      break;
    case Op::slice:
      if (std::ranges::any_of(node.attrs.dims("steps"), [](auto& step) { return step != 1; }))
        break;
      if (const auto part = part_of_concat(b, node)) return part;
      [[fallthrough]];
    case Op::broadcast:
    case Op::cast:
    case Op::concat:
    case Op::pad:
      if (keeps_type()) return node.inputs[0];
      break;
    default: break;
  }
  return info(node.op).elementwise ? delay_broadcast(b, node) : std::nullopt;
}

}  // namespace

void simplify(Graph& graph) { rewrite(graph, simplify_node); }

}  // namespace plait::ir
