#include "graph/passes/pass.h"

#include <numeric>
#include <utility>

namespace plait::ir {

void Rewriter::release_constant(ValueId id) {
  if (id < std::ssize(uses_) && --uses_[id] == 0) graph().values[id].data.reset();
}

void rewrite(Graph& graph, const Rewriter::Rule& rule, Evaluator evaluator) {
  Rewriter rewriter(graph, evaluator, graph.use_counts());
  std::vector<int>& uses = rewriter.uses_;
  std::vector<ValueId> current(graph.values.size());
  std::iota(current.begin(), current.end(), 0);
  std::vector<Node> pending = std::exchange(graph.nodes, {});
  for (Value& value : graph.values) value.producer = kNoNode;

  for (Node& node : pending) {
    for (ValueId& input : node.inputs) input = current[input];
    rewriter.set_name(node.name);
    if (const std::optional<ValueId> replacement = rule(rewriter, node)) {
      uses.resize(graph.values.size());
      uses[*replacement] += uses[node.output];
      current[node.output] = *replacement;
    } else {
      graph.values[node.output].producer = static_cast<NodeId>(graph.nodes.size());
      graph.nodes.push_back(std::move(node));
    }
  }
  for (Port& port : graph.outputs) port.value = current[port.value];
  remove_dead_code(graph);
}

void remove_dead_code(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) live[port.value] = true;
  }
  for (std::size_t i = graph.nodes.size(); i-- > 0;) {
    if (!symbols_set_by(graph.nodes[i]).empty()) live[graph.nodes[i].output] = true;
    if (!live[graph.nodes[i].output]) continue;
    for (const ValueId input : graph.nodes[i].inputs) live[input] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return !live[node.output]; });

  std::vector<ValueId> renumbered(graph.values.size());
  std::vector<Value> values;
  for (std::size_t id = 0; id < live.size(); ++id) {
    renumbered[id] = static_cast<ValueId>(values.size());
    if (live[id]) values.push_back(std::move(graph.values[id]));
  }
  graph.values = std::move(values);
  for (NodeId i = 0; i < std::ssize(graph.nodes); ++i) {
    Node& node = graph.nodes[i];
    for (ValueId& input : node.inputs) input = renumbered[input];
    node.output = renumbered[node.output];
    graph.values[node.output].producer = i;
  }
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) port.value = renumbered[port.value];
  }
}

}  // namespace plait::ir
