#include "graph/onnx/support.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/fault.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

std::string list_nodes(const Names& nodes) {
  constexpr std::size_t kListed = 5;
  std::string text = nodes.size() == 1 ? "node " : "nodes ";
  for (std::size_t i = 0; i < std::min(nodes.size(), kListed); ++i) {
    text += base::str(i == 0 ? "'" : ", '", nodes[i], "'");
  }
  if (nodes.size() > kListed) text += base::str(" and ", nodes.size() - kListed, " more");
  return text;
}

using InlinedSizes = std::map<const FunctionMessage*, std::size_t>;

/// How many nodes the calls in a graph add to it. `sizes` keeps what is known for each function.
std::size_t inlined_nodes(const GraphMessage& graph, const Functions& functions, int depth,
                          InlinedSizes& sizes) {
  std::size_t count = 0;
  for (const NodeMessage* node : schedule(graph, depth).nodes) {
    if (const FunctionMessage* function = functions.called_by(*node)) {
      if (!sizes.contains(function)) {
        const std::size_t calls = inlined_nodes(function->body, functions, depth + 1, sizes);
        sizes[function] = function->body.nodes.size() + calls;
      }
      count += sizes[function];
    }
    for (const AttributeMessage& attribute : node->attributes) {
      if (attribute.kind != AttributeKind::graph) continue;
      const GraphMessage branch = parse_graph(attribute.bytes);
      count += branch.nodes.size() + inlined_nodes(branch, functions, depth + 1, sizes);
    }
    if (count > kMaxInlinedNodes) {
      base::fail(base::Code::unsupported, "functions and subgraphs expand to over ",
                 kMaxInlinedNodes, " nodes");
    }
  }
  return count;
}

}  // namespace

Functions::Functions(const ModelMessage& model) {
  for (const FunctionMessage& function : model.functions) {
    by_name_[{function.domain, function.name, function.overload}] = &function;
  }
}

const FunctionMessage* Functions::called_by(const NodeMessage& node) const {
  const auto found = by_name_.find({node.domain, node.op_type, node.overload});
  return found == by_name_.end() ? nullptr : found->second;
}

void check_operators(const NodeOrder& plan, const Functions& functions,
                     const CustomOperators* custom, bool in_subgraphs) {
  std::deque<GraphMessage> subgraphs;
  std::map<std::string, Names> missing;
  std::set<const FunctionMessage*> seen;
  std::vector<const NodeMessage*> nodes = plan.nodes;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const NodeMessage& node = *nodes[i];
    if (const FunctionMessage* function = functions.called_by(node)) {
      if (!seen.insert(function).second) continue;
      const NodeOrder body = schedule(function->body, 0);
      nodes.insert(nodes.end(), body.nodes.begin(), body.nodes.end());
    } else if (const std::string type = qualified_type(node); find_lowering(type) == nullptr) {
      if (custom == nullptr || !custom->has(type)) missing[type].push_back(node.name);
    }
    for (const AttributeMessage& attribute : node.attributes) {
      if (!in_subgraphs || attribute.kind != AttributeKind::graph) continue;
      const NodeOrder body = schedule(subgraphs.emplace_back(parse_graph(attribute.bytes)), 0);
      nodes.insert(nodes.end(), body.nodes.begin(), body.nodes.end());
    }
  }
  if (missing.empty()) return;
  std::string text = missing.size() == 1
                         ? "an operator is not supported:"
                         : base::str(missing.size(), " operators are not supported:");
  for (const auto& [op_type, users] : missing) {
    text += base::str("\n  ", op_type, " (", list_nodes(users), ")");
  }
  const auto is_blocked = [](const auto& entry) {
    return entry.first.starts_with("com.microsoft.nchwc.");
  };
  if (std::ranges::any_of(missing, is_blocked)) {
    text +=
        "\nONNX Runtime has saved this file in its nchwc layout, which is for one kind of CPU. Use "
        "the original model, or save it with graph_optimization_level = ORT_ENABLE_EXTENDED.";
  }
  base::fail(base::Code::unsupported, text, custom != nullptr ? custom->remarks() : "");
}

void check_inlining(const GraphMessage& graph, const Functions& functions) {
  InlinedSizes sizes;
  inlined_nodes(graph, functions, 0, sizes);
}

}  // namespace plait::onnx
