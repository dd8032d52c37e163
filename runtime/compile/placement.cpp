#include "runtime/compile/placement.h"

#include <algorithm>
#include <map>

#include "base/fault.h"
#include "graph/passes/pass.h"
#include "runtime/loader/operators.h"

namespace plait::core {
namespace {

constexpr int kUnplaced = -2;

bool runs_on_host(const ir::Node& node) { return ir::is_host(node.op); }

/// As `Device::claim`, but the device sees the results of the host's nodes as inputs.
std::vector<std::string> claim(const Device& device, const ir::Graph& graph) {
  if (std::ranges::none_of(graph.nodes, runs_on_host)) return device.claim(graph);
  ir::Graph shown{graph.symbols, graph.values, {}, graph.inputs, graph.outputs};
  for (const ir::Node& node : graph.nodes) {
    runs_on_host(node) ? shown.inputs.push_back({{}, node.output}) : shown.nodes.push_back(node);
  }
  const std::vector<std::string> given = device.claim(shown);
  std::vector<std::string> reasons;
  auto next = given.begin();
  for (const ir::Node& node : graph.nodes) reasons.push_back(runs_on_host(node) ? "" : *next++);
  return reasons;
}

/// Nodes, grouped by what happened to them.
class Notes {
 public:
  void add(const ir::Node& node, const std::string& what) {
    names_[base::str(node.op, " ", what)].push_back(node.name);
  }

  std::vector<std::string> lines() const {
    constexpr std::size_t kMostNames = 3;
    std::vector<std::string> lines;
    for (const auto& [what, names] : names_) {
      std::string line =
          base::str(what, " (", names.size(), names.size() == 1 ? " node" : " nodes");
      for (std::size_t i = 0; i < std::min(names.size(), kMostNames); ++i) {
        if (!names[i].empty()) line += base::str(", '", names[i], "'");
      }
      lines.push_back(line + (names.size() > kMostNames ? ", ...)" : ")"));
    }
    return lines;
  }

 private:
  std::map<std::string, std::vector<std::string>> names_;
};

void place_custom_nodes(const ir::Graph& graph, const Plugins& plugins, Placement& placement) {
  const auto index = static_cast<int>(placement.devices.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    if (graph.nodes[i].op != ir::Op::custom) continue;
    if (std::ssize(placement.devices) == index)
      placement.devices.push_back(operator_device(plugins));
    placement.device_of[i] = index;
  }
}

}  // namespace

Placement place(ir::Graph& graph, const Plugins& plugins, std::shared_ptr<const Device> device) {
  std::vector<std::string> reasons = claim(*device, graph);
  const std::string declines = device->name() + " declines it: ";
  Notes expansions;
  std::size_t next = 0;
  if (std::ranges::any_of(reasons, [](const std::string& reason) { return !reason.empty(); })) {
    ir::rewrite(graph,
                [&](ir::Rewriter& rewriter, const ir::Node& node) -> std::optional<ir::ValueId> {
                  const std::string& reason = reasons[next++];
                  if (reason.empty() || !ir::info(node.op).composite) return std::nullopt;
                  expansions.add(node, base::str("is expanded, since ", declines, reason));
                  return ir::expand(rewriter, node);
                });
    reasons = claim(*device, graph);
  }

  Placement placement{
      {std::move(device)}, std::vector(reasons.size(), kUnplaced), expansions.lines()};
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (runs_on_host(graph.nodes[i])) placement.device_of[i] = kHost;
  }
  Notes fallbacks;
  std::vector<std::string> latest = reasons;
  while (true) {
    const std::string current = placement.devices.back()->name();
    const int index = static_cast<int>(placement.devices.size()) - 1;
    Notes refused;
    for (std::size_t i = 0; i < reasons.size(); ++i) {
      if (placement.device_of[i] != kUnplaced) continue;
      if (!latest[i].empty()) {
        refused.add(graph.nodes[i], base::str("has no device, since ", declines, reasons[i]));
        continue;
      }
      placement.device_of[i] = index;
      if (index > 0)
        fallbacks.add(graph.nodes[i],
                      base::str("runs on ", current, ", since ", declines, reasons[i]));
    }
    if (refused.lines().empty()) break;
    const std::string fallback = plugins.fallback_for(current);
    if (fallback.empty())
      base::fail(base::Code::unsupported, "the model cannot run: ", refused.lines());
    latest = claim(*placement.devices.emplace_back(plugins.open(fallback)), graph);
  }
  placement.fallbacks = fallbacks.lines();
  place_custom_nodes(graph, plugins, placement);
  return placement;
}

}  // namespace plait::core
