#include "graph/ir/graph.h"

#include "base/fault.h"

namespace plait::ir {

std::vector<std::int64_t> Graph::extents(ValueId id) const {
  auto sizes = constants_of(shape(id));
  if (!sizes) fail(Code::unsupported, "a shape that must be constant depends on an input's size");
  return std::move(*sizes);
}

const Node* Graph::producer(ValueId id) const {
  const NodeId node = values[id].producer;
  return node == kNoNode ? nullptr : &nodes[node];
}

const Node* Graph::producer(ValueId id, Op op) const {
  const Node* node = producer(id);
  return node != nullptr && node->op == op ? node : nullptr;
}

std::vector<int> Graph::use_counts() const {
  std::vector<int> counts(values.size());
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) ++counts[input];
  }
  for (const Port& port : outputs) ++counts[port.value];
  return counts;
}

std::vector<int> symbols_set_by(const Node& node) {
  Shape dims;
  if (node.op == Op::bind) dims = node.attrs.dims("symbols");
  if (node.op == Op::result) {
    for (const std::int64_t axis : node.attrs.integers("axes")) {
      dims.push_back(node.attrs.dims("shape").at(axis));
    }
  }
  std::vector<int> symbols;
  for (const Dim& dim : dims) {
    const auto symbol = dim.as_symbol();
    if (!symbol) fail(Code::invalid_model, label(node), " can set only symbols");
    symbols.push_back(*symbol);
  }
  return symbols;
}

std::string label(Op op, const std::string& name) {
  return name.empty() ? str("a node (", op, ")") : str("node '", name, "' (", op, ")");
}

}  // namespace plait::ir
