#include "graph/passes/fusion.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace plait::ir {

Permuted unpermuted(const Graph& graph, ValueId id) {
  Permuted result{id, std::vector<std::int64_t>(graph.shape(id).size())};
  std::iota(result.axes.begin(), result.axes.end(), 0);
  return result;
}

std::vector<ValueId> inputs_of(const std::vector<const Node*>& nodes) {
  std::vector<ValueId> inputs;
  std::set<ValueId> seen;
  for (const Node* node : nodes) seen.insert(node->output);
  for (const Node* node : nodes) {
    for (const ValueId input : node->inputs) {
      if (seen.insert(input).second) inputs.push_back(input);
    }
  }
  return inputs;
}

Fusion::Fusion(const Graph& graph)
    : graph_(graph),
      uses_(graph.use_counts()),
      readers_(graph.values.size()),
      taken_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) readers_[input].push_back(&node);
  }
}

const Node* Fusion::only_reader(ValueId id) const {
  const Node* reader = readers_[id].empty() ? nullptr : readers_[id][0];
  return uses_[id] == 1 && reader != nullptr && !is_taken(*reader) ? reader : nullptr;
}

Epilogue Fusion::take_epilogue(const Node& product, const NodeFilter& is_activation) {
  const Type& type = graph_.type(product.output);
  const auto is_bias = [&](ValueId id) {
    const Shape& shape = graph_.shape(id);
    return product.op != Op::conv && graph_.is_constant(id) && !shape.empty() &&
           shape.back() == type.shape.back() && ir::product(shape) == shape.back();
  };

  Epilogue epilogue{.output = product.output};
  while (epilogue.activation == nullptr) {
    const Node* next = only_reader(epilogue.output);
    if (next == nullptr || graph_.type(next->output) != type) break;
    if (next->op == Op::add && !epilogue.residual) {
      const ValueId other = next->inputs[next->inputs[0] == epilogue.output ? 1 : 0];
      if (!epilogue.bias && is_bias(other)) {
        epilogue.bias = other;
      } else if (!graph_.is_constant(other) && graph_.type(other) == type) {
        epilogue.residual = other;
      } else {
        break;
      }
    } else if (is_activation(*next)) {
      epilogue.activation = next;
    } else {
      break;
    }
    take(*next);
    epilogue.output = next->output;
  }
  return epilogue;
}

void Fusion::take_activation(Epilogue& epilogue, const NodeFilter& fusable,
                             std::size_t max_values) {
  const Type& type = graph_.type(epilogue.output);
  std::set<ValueId> values;
  std::set<const Node*> candidates;
  int unread = 0;
  const auto admit = [&](ValueId id) {
    values.insert(id);
    candidates.insert(readers_[id].begin(), readers_[id].end());
    unread += uses_[id];
  };
  const auto is_at_hand = [&](ValueId id) {
    return values.contains(id) || (graph_.is_constant(id) && product(graph_.shape(id)) == 1 &&
                                   graph_.type(id).dtype == type.dtype);
  };
  admit(epilogue.output);
  std::vector<const Node*> nodes;
  while (!candidates.empty()) {
    const Node* node = candidates.extract(candidates.begin()).value();
    if (!fusable(*node) || is_taken(*node) || graph_.shape(node->output) != type.shape ||
        !std::ranges::all_of(node->inputs, is_at_hand)) {
      break;
    }
    nodes.push_back(node);
    if (nodes.size() + inputs_of(nodes).size() > max_values) break;
    for (const ValueId input : node->inputs) unread -= values.contains(input) ? 1 : 0;
    // The fused activation may end wherever nothing before that node is read again.
    if (unread == 0 && graph_.type(node->output) == type) {
      epilogue.fused_activation = nodes;
      epilogue.output = node->output;
    }
    admit(node->output);
  }
  for (const Node* node : epilogue.fused_activation) take(*node);
}

ValueId Fusion::take_input_broadcast(ValueId operand, int kept) {
  const Node* node = graph_.producer(operand, Op::broadcast);
  if (node == nullptr || uses_[operand] != 1 || is_taken(*node)) return operand;
  const Shape& from = graph_.shape(node->inputs[0]);
  const Shape& to = graph_.shape(operand);
  if (from.size() != to.size() || !std::equal(to.end() - kept, to.end(), from.end() - kept)) {
    return operand;
  }
  take(*node);
  return node->inputs[0];
}

Permuted Fusion::take_input_transpose(ValueId operand) {
  const Node* node = graph_.producer(operand, Op::transpose);
  if (node == nullptr || uses_[operand] != 1 || is_taken(*node)) return unpermuted(graph_, operand);
  take(*node);
  return {node->inputs[0], node->attrs.integers("perm")};
}

Permuted Fusion::take_output_transpose(ValueId result) {
  Permuted permuted = unpermuted(graph_, result);
  const Node* node = only_reader(result);
  if (node == nullptr || node->op != Op::transpose) return permuted;
  const std::vector<std::int64_t> perm = node->attrs.integers("perm");
  if (perm.empty() || perm.back() != permuted.axes.back()) return permuted;
  take(*node);
  permuted.stored = node->output;
  for (std::int64_t axis = 0; axis < std::ssize(perm); ++axis) permuted.axes[perm[axis]] = axis;
  return permuted;
}

ValueId Fusion::take_row_starts(ValueId result) {
  const Node* node = only_reader(result);
  if (node == nullptr || node->op != Op::slice) return result;
  const Shape& from = graph_.shape(result);
  if (node->attrs.dims("starts") != Shape(from.size(), 0) ||
      node->attrs.dims("steps") != Shape(from.size(), 1) ||
      !std::equal(from.begin(), from.end() - 1, graph_.shape(node->output).begin())) {
    return result;
  }
  take(*node);
  return node->output;
}

const Node* Fusion::only_producer(ValueId id) const {
  const Node* node = graph_.producer(id);
  return node != nullptr && uses_[id] == 1 && !is_taken(*node) ? node : nullptr;
}

bool Fusion::is_used_outside(ValueId id, const std::vector<const Node*>& nodes) const {
  std::ptrdiff_t uses = 0;
  for (const Node* node : nodes) uses += std::ranges::count(node->inputs, id);
  return uses < uses_[id];
}

std::vector<const Node*> Fusion::take_chain(const Node& last, const NodeFilter& fusable,
                                            std::size_t max_values, bool shares) {
  std::vector<const Node*> chain;
  const auto is_in_time = [&](const Node* reader) {
    return reader > &last || std::ranges::count(chain, reader) > 0;
  };
  // Latest first, so that a node is judged after all its readers.
  std::set<const Node*, std::greater<>> candidates{&last};
  while (!candidates.empty()) {
    const Node* node = candidates.extract(candidates.begin()).value();
    // A node of a smaller shape would be computed again for each element that it is broadcast to.
    const bool fits = fusable(*node) && !is_taken(*node) &&
                      graph_.shape(node->output) == graph_.shape(last.output) &&
                      (shares ? std::ranges::all_of(readers_[node->output], is_in_time)
                              : !is_used_outside(node->output, chain)) &&
                      chain.size() + inputs_of(chain).size() + node->inputs.size() <= max_values;
    if (node != &last && !fits) continue;
    take(*node);
    chain.push_back(node);
    for (const ValueId input : node->inputs) {
      if (const Node* producer = graph_.producer(input)) candidates.insert(producer);
    }
  }
  std::ranges::reverse(chain);
  return chain;
}

}  // namespace plait::ir
