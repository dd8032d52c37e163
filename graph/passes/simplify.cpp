#include <algorithm>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

ValueId reshape(Rewriter& b, ValueId x, const Shape& shape) {
  if (const Node* inner = b.graph().producer(x, Op::reshape)) x = inner->inputs[0];
  return b.reshape(x, shape);
}

ValueId transpose(Rewriter& b, const Node& node) {
  ValueId x = node.inputs[0];
  std::vector<std::int64_t> perm = node.attrs.integers("perm");
  if (const Node* inner = b.graph().producer(x, Op::transpose)) {
    const std::vector<std::int64_t> first = inner->attrs.integers("perm");
    for (std::int64_t& axis : perm) axis = first[axis];
    x = inner->inputs[0];
  }
  return b.transpose(x, perm);
}

std::optional<ValueId> arithmetic(Rewriter& b, const Node& node) {
  const Graph& graph = b.graph();
  const ValueId x = node.inputs[0];
  if (graph.type(x) != graph.type(node.output)) return std::nullopt;
  const std::optional<double> number = scalar_value(graph, node.inputs[1]);
  if (number == 1) return x;
  if (node.op == Op::pow && number == 2) return b.add(Op::mul, {x, x});
  if (node.op == Op::pow && number == 3) return b.add(Op::mul, {b.add(Op::mul, {x, x}), x});
  return std::nullopt;
}

std::optional<ValueId> simplify_node(Rewriter& b, const Node& node) {
  const auto keeps_type = [&] { return b.type(node.inputs[0]) == b.type(node.output); };
  switch (node.op) {
    case Op::reshape: return reshape(b, node.inputs[0], b.shape(node.output));
    case Op::transpose: return transpose(b, node);
    case Op::mul:
    case Op::div:
    case Op::pow: return arithmetic(b, node);
    case Op::slice:
      if (std::ranges::any_of(node.attrs.dims("steps"), [](auto& step) { return step != 1; }))
        break;
      [[fallthrough]];
    case Op::broadcast:
    case Op::cast:
    case Op::concat:
    case Op::pad:
      if (keeps_type()) return node.inputs[0];
      break;
    default: break;
  }
  return std::nullopt;
}

}  // namespace

void simplify(Graph& graph) { rewrite(graph, simplify_node); }

}  // namespace plait::ir
