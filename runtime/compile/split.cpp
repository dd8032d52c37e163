#include "runtime/compile/split.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "graph/passes/pages.h"
#include "graph/shape/last_symbol.h"
#include "runtime/compile/placement.h"

namespace plait::core {
namespace {

using Run = std::vector<ir::NodeId>;

/// For each node, the host's node that it must follow although it takes no operand from it.
std::vector<ir::NodeId> find_setters(const ir::Graph& graph) {
  std::vector<ir::NodeId> setters(graph.nodes.size(), ir::kNoNode);
  std::map<int, ir::NodeId> by_symbol;
  ir::LastSymbol last;
  // The host's nodes keep their order, since a region may use any symbol that is set before it.
  ir::NodeId previous = ir::kNoNode;
  for (ir::NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const ir::Node& node = graph.nodes[id];
    if (node.op == ir::Op::nonce) continue;
    if (ir::is_host(node.op)) {
      setters[id] = std::exchange(previous, id);
      for (const int symbol : ir::symbols_set_by(node)) by_symbol[symbol] = id;
    } else if (!by_symbol.empty()) {
      const auto found = by_symbol.find(
          std::max(last.of(graph.shape(node.output)), last.of(node.attrs.symbolic_dims())));
      if (found != by_symbol.end()) setters[id] = found->second;
    }
  }
  return setters;
}

/// Stays on a device for as long as it has a node whose operands are ready, taking the earliest.
std::vector<Run> order_by_device(const ir::Graph& graph, const std::vector<int>& device_of) {
  std::vector<int> waits_for(graph.nodes.size());
  std::vector<std::vector<ir::NodeId>> users(graph.nodes.size());
  std::map<int, std::set<ir::NodeId>> ready;
  const std::vector<ir::NodeId> setters = find_setters(graph);
  for (ir::NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const auto wait_for = [&](ir::NodeId earlier) {
      if (earlier == ir::kNoNode) return;
      users[earlier].push_back(id);
      ++waits_for[id];
    };
    for (const ir::ValueId input : graph.nodes[id].inputs) wait_for(graph.values[input].producer);
    wait_for(setters[id]);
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

bool is_view(const ir::Node& node) {
  return node.op == ir::Op::transpose || node.op == ir::Op::reshape || node.op == ir::Op::broadcast;
}

/// Moves a node that only rearranges or repeats elements, or reads a paged cache, to the one later
/// run that uses it. Less then crosses the host, and attention can read a cache where it is.
std::vector<Run> delay_views(const ir::Graph& graph, const std::vector<int>& device_of,
                             std::vector<Run> runs) {
  constexpr int kNone = -1;
  constexpr int kSeveral = -2;
  std::vector<int> run_of(graph.nodes.size());
  for (int run = 0; run < std::ssize(runs); ++run) {
    for (const ir::NodeId id : runs[run]) run_of[id] = run;
  }
  std::vector<bool> is_paged = ir::find_paged_pasts(graph);
  for (const ir::Node& node : graph.nodes) {
    if (is_view(node) || node.op == ir::Op::concat || node.op == ir::Op::cast)
      is_paged[node.output] = is_paged[node.inputs[0]];
  }
  std::vector<int> user_of(graph.values.size(), kNone);
  for (const ir::Port& port : graph.outputs) user_of[port.value] = kSeveral;
  for (auto id = static_cast<ir::NodeId>(graph.nodes.size()); id-- > 0;) {
    const ir::Node& node = graph.nodes[id];
    const int user = user_of[node.output];
    if ((is_view(node) || is_paged[node.output]) && user >= 0 &&
        device_of[runs[user][0]] == device_of[id])
      run_of[id] = user;
    for (const ir::ValueId input : node.inputs)
      user_of[input] =
          user_of[input] == kNone || user_of[input] == run_of[id] ? run_of[id] : kSeveral;
  }
  for (Run& run : runs) run.clear();
  for (ir::NodeId id = 0; id < std::ssize(graph.nodes); ++id) runs[run_of[id]].push_back(id);
  std::erase(runs, Run());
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

void add_host_parts(const ir::Graph& graph, const Run& run, std::vector<Subgraph>& parts) {
  std::map<ir::ValueId, std::size_t> part_of;
  for (const ir::NodeId id : run) {
    const ir::Node& node = graph.nodes[id];
    if (node.op == ir::Op::result) {
      parts[part_of.at(node.inputs[0])].outputs.push_back(node.output);
      continue;
    }
    part_of[node.output] = parts.size();
    parts.push_back({.device = kHost, .host_node = id, .inputs = node.inputs});
    if (node.regions.empty()) parts.back().outputs = {node.output};
  }
}

}  // namespace

std::vector<Subgraph> split(const ir::Graph& graph, const std::vector<int>& device_of) {
  const std::vector<int> uses = graph.use_counts();
  std::vector<Subgraph> parts;
  for (const Run& run : delay_views(graph, device_of, order_by_device(graph, device_of))) {
    if (device_of[run[0]] == kHost) {
      add_host_parts(graph, run, parts);
    } else {
      parts.emplace_back(extract(graph, run, uses)).device = device_of[run[0]];
    }
  }
  return parts;
}

}  // namespace plait::core
