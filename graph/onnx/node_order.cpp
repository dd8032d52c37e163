#include "graph/onnx/node_order.h"

#include <unordered_map>

#include "base/fault.h"

namespace plait::onnx {
namespace {

using base::Code;

/// Stands for the producer of an input or an initializer.
constexpr std::size_t kGiven = SIZE_MAX;

using Producers = std::unordered_map<std::string_view, std::size_t>;

Producers producers_of(const GraphMessage& graph) {
  Producers producers;
  const auto define = [&](std::string_view name, std::size_t node) {
    if (!name.empty() && !producers.emplace(name, node).second) {
      base::fail(Code::invalid_model, "the name '", name, "' is defined twice");
    }
  };
  for (const ValueMessage& input : graph.inputs) define(input.name, kGiven);
  for (const TensorMessage& tensor : graph.initializers) producers.emplace(tensor.name, kGiven);
  for (const SparseMessage& sparse : graph.sparse_initializers)
    producers.emplace(sparse.values.name, kGiven);
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string_view name : graph.nodes[node].outputs) define(name, node);
  }
  return producers;
}

/// For each node that the outputs need, the nodes that it reads from.
using Dependencies = std::vector<std::optional<std::vector<std::size_t>>>;

Dependencies trace_back(const GraphMessage& graph, int depth, NodeOrder& result) {
  const Producers producers = producers_of(graph);
  const auto sources_of = [&](const Names& names) {
    std::vector<std::size_t> sources;
    for (const std::string_view name : names) {
      if (name.empty()) continue;
      const bool first_use = result.used.insert(name).second;
      const auto producer = producers.find(name);
      if (producer == producers.end()) {
        if (first_use) result.captured.push_back(name);
      } else if (producer->second != kGiven) {
        sources.push_back(producer->second);
      }
    }
    return sources;
  };
  Dependencies dependencies(graph.nodes.size());
  std::vector<std::size_t> pending = sources_of(graph.outputs);
  while (!pending.empty()) {
    const std::size_t node = pending.back();
    pending.pop_back();
    if (dependencies[node]) continue;
    dependencies[node] = sources_of(reads_of(graph.nodes[node], depth));
    pending.insert(pending.end(), dependencies[node]->begin(), dependencies[node]->end());
  }
  return dependencies;
}

}  // namespace

Names reads_of(const NodeMessage& node, int depth) {
  Names names = node.inputs;
  for (const AttributeMessage& attribute : node.attributes) {
    if (attribute.kind != AttributeKind::graph) continue;
    const Names captured = schedule(parse_graph(attribute.bytes), depth + 1).captured;
    names.insert(names.end(), captured.begin(), captured.end());
  }
  return names;
}

NodeOrder schedule(const GraphMessage& graph, int depth) {
  if (depth > kMaxNesting) {
    base::fail(Code::unsupported, "subgraphs and function calls nest over ", kMaxNesting, " deep");
  }
  NodeOrder result;
  Dependencies dependencies = trace_back(graph, depth, result);

  enum class Mark : std::uint8_t { waiting, on_path, placed };
  std::vector<Mark> marks(graph.nodes.size(), Mark::waiting);
  std::vector<std::size_t> path;
  const auto visit = [&](std::size_t node) {
    if (marks[node] == Mark::on_path) {
      base::fail(Code::invalid_model, "the graph has a cycle: node '", graph.nodes[node].name,
                 "' depends on its own output");
    }
    if (marks[node] == Mark::placed) return;
    marks[node] = Mark::on_path;
    path.push_back(node);
  };
  for (std::size_t root = 0; root < graph.nodes.size(); ++root) {
    if (dependencies[root]) visit(root);
    while (!path.empty()) {
      const std::size_t node = path.back();
      std::vector<std::size_t>& sources = *dependencies[node];
      if (sources.empty()) {
        marks[node] = Mark::placed;
        result.nodes.push_back(&graph.nodes[node]);
        path.pop_back();
      } else {
        visit(sources.back());
        sources.pop_back();
      }
    }
  }
  return result;
}

}  // namespace plait::onnx
