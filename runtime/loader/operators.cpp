#include "runtime/loader/operators.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "graph/onnx/custom.h"
#include "plugins/sdk/backend/backend.h"
#include "runtime/loader/kernel_plugin.h"
#include "runtime/loader/plugin_step.h"
#include "runtime/process/status.h"

namespace plait::core {
namespace {

std::string name_of(const PlaitOperator& op) {
  return base::str(op.domain, *op.domain != '\0' ? "." : "", op.type);
}

/// Null if no plugin has it.
const PlaitOperator* find_operator(const Plugins& plugins, const std::string& name) {
  const PlaitOperator* found = nullptr;
  std::vector<std::string> files;
  for (const Plugins::Library& library : plugins.libraries()) {
    for (const PlaitOperator* op : operators_of(library.plugin)) {
      if (name_of(*op) != name) continue;
      found = op;
      files.push_back(library.file);
    }
  }
  if (files.size() > 1) {
    base::fail(base::Code::unavailable, "operator ", name, " is defined more than once, by ", files,
               "; keep one");
  }
  return found;
}

const PlaitOperator& operator_of(const Plugins& plugins, const ir::Node& node) {
  const PlaitOperator* op = find_operator(plugins, node.attrs.text("operator"));
  if (op == nullptr) base::fail(base::Code::unsupported, "no plugin has the operator");
  return *op;
}

NodeView::Inferred infer_node(const PlaitOperator& op, const ir::Graph& graph,
                              const ir::Node& node) {
  return NodeView(graph, node, {}).infer(op.infer, op.self);
}

class PluginOperators final : public onnx::CustomOperators {
 public:
  explicit PluginOperators(Plugins plugins) : plugins_(std::move(plugins)) {}

  bool has(const std::string& name) const override {
    return find_operator(plugins_, name) != nullptr;
  }

  std::vector<ir::Type> infer(ir::Builder& builder, const ir::Node& node) const override {
    auto [outputs, requirements] = infer_node(operator_of(plugins_, node), builder.graph(), node);
    for (ir::Requirement& requirement : requirements) builder.require(std::move(requirement));
    return std::move(outputs);
  }

  std::string remarks() const override {
    std::string text;
    for (const Plugins::Library& library : plugins_.libraries()) {
      if (!library.error.empty())
        text += base::str("\n  (cannot load ", library.file, ": ", library.error, ")");
      for (const PlaitOperator* op : operators_of(library.plugin))
        text += base::str("\n  (", library.file, " adds ", name_of(*op), ")");
    }
    return text + plugins_.missing_folders();
  }

 private:
  Plugins plugins_;
};

/// Whether `next` is a later output of the same ONNX node. The host's nodes keep their order.
bool continues(const ir::Node& node, const ir::Node& next) {
  const auto is_shared = [](const ir::Attr& attr) {
    return attr.name != "index" && attr.name != "to" && attr.name != "shape";
  };
  return node.inputs == next.inputs && node.attrs.integer("index") < next.attrs.integer("index") &&
         std::ranges::equal(node.attrs | std::views::filter(is_shared),
                            next.attrs | std::views::filter(is_shared));
}

/// All that the kernel of `nodes` writes. An output that nothing uses has no node, and gets a new
/// value.
std::vector<ir::ValueId> outputs_of(const PlaitOperator& op, ir::Graph& graph,
                                    std::span<const ir::Node> nodes) {
  const std::vector<ir::Type> types = infer_node(op, graph, nodes[0]).outputs;
  std::vector<ir::ValueId> outputs(types.size(), kAbsent);
  for (const ir::Node& node : nodes) {
    const auto index = static_cast<std::size_t>(node.attrs.integer("index"));
    const auto& [dtype, shape] = graph.type(node.output);
    if (index >= types.size() || types[index].dtype != dtype ||
        !std::ranges::equal(types[index].shape, shape, std::not_fn(ir::never_equal))) {
      base::fail(base::Code::internal, "the plugin has changed its mind about output ", index);
    }
    outputs[index] = node.output;
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != kAbsent) continue;
    outputs[i] = static_cast<ir::ValueId>(graph.values.size());
    graph.values.push_back({types[i]});
  }
  return outputs;
}

sdk::Lowering lower(const Plugins& plugins, ir::Graph graph) {
  struct Call {
    std::size_t first;
    std::size_t count;
    const PlaitOperator* op;
    std::vector<ir::ValueId> outputs;
  };
  std::vector<Call> calls;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    if (i == 0 || !continues(graph.nodes[i - 1], graph.nodes[i])) calls.push_back({i});
    ++calls.back().count;
  }
  const auto for_each_call = [&](const ir::Graph& owner, const auto& body) {
    for (Call& call : calls) {
      const auto nodes = std::span(owner.nodes).subspan(call.first, call.count);
      try {
        body(call, nodes);
      } catch (const base::Fault&) {
        fail_at(nodes[0]);
      }
    }
  };
  for_each_call(graph, [&](Call& call, std::span<const ir::Node> nodes) {
    call.op = &operator_of(plugins, nodes[0]);
    call.outputs = outputs_of(*call.op, graph, nodes);
  });
  sdk::Lowering lowering(std::move(graph));
  for_each_call(lowering.graph(), [&](const Call& call, std::span<const ir::Node> nodes) {
    add_plugin_step(lowering, nodes, call.outputs, call.op->lower, call.op->self);
  });
  return lowering;
}

}  // namespace

std::shared_ptr<const onnx::CustomOperators> custom_operators(const Plugins& plugins) {
  return std::make_shared<PluginOperators>(plugins);
}

std::shared_ptr<const Device> operator_device(const Plugins& plugins) {
  const auto lower_all = [plugins](ir::Graph graph, const sdk::CompileSettings& /*settings*/) {
    return lower(plugins, std::move(graph));
  };
  return std::make_shared<const Device>(*sdk::export_plugin(&host(), {}), kOperatorDevice,
                                        sdk::open_backend({.lower = lower_all}));
}

}  // namespace plait::core
