#include "runtime/core/split.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

namespace plait::core {
namespace {

using Run = std::vector<ir::NodeId>;

/// Stays on a device for as long as it has a node whose operands are ready, taking the earliest.
std::vector<Run> order_by_device(const ir::Graph& graph, const std::vector<int>& device_of) {
  std::vector<int> waits_for(graph.nodes.size());
  std::vector<std::vector<ir::NodeId>> users(graph.nodes.size());
  std::map<int, std::set<ir::NodeId>> ready;
  for (ir::NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    for (const ir::ValueId input : graph.nodes[id].inputs) {
      const ir::NodeId producer = graph.values[input].producer;
      if (producer == ir::kNoNode) continue;
      users[producer].push_back(id);
      ++waits_for[id];
    }
    if (waits_for[id] == 0) ready[device_of[id]].insert(id);
  }

  std::vector<Run> runs;
  while (!ready.empty()) {
    const auto current = ready.begin();
    Run& run = runs.emplace_back();
    while (!current->second.empty()) {
      run.push_back(current->second.extract(current->second.begin()).value());
      for (const ir::NodeId user : users[run.back()]) {
        if (--waits_for[user] == 0) ready[device_of[user]].insert(user);
      }
    }
    ready.erase(current);
  }
  return runs;
}

Subgraph extract(const ir::Graph& graph, const Run& run, const std::vector<int>& uses) {
  Subgraph part;
  part.graph.symbols = graph.symbols;
  std::unordered_map<ir::ValueId, ir::ValueId> local;
  const auto add_value = [&](ir::ValueId id, ir::NodeId producer) {
    part.graph.values.push_back({graph.type(id), graph.values[id].data, producer});
    return local[id] = static_cast<ir::ValueId>(part.graph.values.size() - 1);
  };
  for (const ir::NodeId id : run) {
    ir::Node node = graph.nodes[id];
    for (ir::ValueId& input : node.inputs) {
      if (!local.contains(input)) {
        add_value(input, ir::kNoNode);
        if (!graph.is_constant(input)) {
          part.inputs.push_back(input);
          part.graph.inputs.push_back({{}, local[input]});
        }
      }
      input = local[input];
    }
    node.output = add_value(node.output, static_cast<ir::NodeId>(part.graph.nodes.size()));
    part.graph.nodes.push_back(std::move(node));
  }

  const std::vector<int> inner_uses = part.graph.use_counts();
  for (const ir::NodeId id : run) {
    const ir::ValueId output = graph.nodes[id].output;
    if (uses[output] == inner_uses[local[output]]) continue;
    part.outputs.push_back(output);
    part.graph.outputs.push_back({{}, local[output]});
  }
  return part;
}

}  // namespace

std::vector<Subgraph> split(const ir::Graph& graph, const std::vector<int>& device_of) {
  const std::vector<int> uses = graph.use_counts();
  std::vector<Subgraph> parts;
  for (const Run& run : order_by_device(graph, device_of)) {
    parts.emplace_back(extract(graph, run, uses)).device = device_of[run[0]];
  }
  return parts;
}

}  // namespace plait::core
