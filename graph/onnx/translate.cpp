#include "graph/onnx/translate.h"

#include <algorithm>
#include <unordered_map>

#include "graph/ir/builder.h"
#include "graph/ir/fault.h"
#include "graph/onnx/inputs.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/schedule.h"
#include "graph/onnx/support.h"

namespace plait::onnx {
namespace {

using ir::Code;

/// A later opset may change what an operator means.
constexpr std::int64_t kNewestOpset = 29;

using Attributes = std::vector<AttributeMessage>;

/// The names of one graph or one call of a function.
struct Scope {
  /// Where a subgraph looks for the names that it lacks.
  Scope* outer = nullptr;
  int depth = 0;
  std::optional<std::int64_t> opset;
  /// Goes before the names of nodes, to tell calls apart.
  std::string prefix;
  /// The attributes of the call, then the function's defaults.
  Attributes arguments;
  /// An optional input that a call leaves out has no value.
  std::unordered_map<std::string_view, std::optional<Expr>> values;
  /// Initializers, which are loaded at their first use. A sparse one is null.
  std::unordered_map<std::string_view, const TensorMessage*> initializers;
};

/// A node's attributes, with references to those of the call replaced by their values.
Attributes attributes_of(const NodeMessage& node, const Scope& scope) {
  Attributes attributes;
  for (const AttributeMessage& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes.push_back(attribute);
      continue;
    }
    const auto given =
        std::ranges::find(scope.arguments, attribute.reference, &AttributeMessage::name);
    if (given == scope.arguments.end()) continue;
    // Its names would have to be looked up in the caller's scope.
    if (given->kind == AttributeKind::graph) refuse("a graph as an argument of a function");
    attributes.emplace_back(*given).name = attribute.name;
  }
  return attributes;
}

class Translator {
 public:
  Translator(const ModelMessage& model, TensorLoader& tensors, ir::Builder& builder)
      : functions_(model), tensors_(tensors), builder_(builder) {}

  void translate_model(const ModelMessage& model) {
    const GraphMessage& graph = model.graph;
    if (graph.outputs.empty()) ir::fail(Code::invalid_model, "the graph has no outputs");
    const Schedule plan = schedule(graph, 0);
    check_operators(plan, functions_);
    if (!model.functions.empty()) check_inlining(graph, functions_);
    declare_inputs(graph, builder_);
    // The scope's keys point into this copy, which adding to the graph leaves alone.
    const std::vector<ir::Port> inputs = builder_.graph().inputs;
    Scope scope{.opset = model.opset};
    for (const ir::Port& port : inputs) scope.values.emplace(port.name, Expr(builder_, port.value));

    const std::vector<Expr> outputs = run(graph, plan, scope);
    std::unordered_set<std::string_view> listed;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!listed.insert(graph.outputs[i]).second) continue;
      builder_.output(std::string(graph.outputs[i]), outputs[i].id());
    }
  }

 private:
  std::vector<Expr> run(const GraphMessage& graph, const Schedule& plan, Scope& scope) {
    for (const std::string_view name : graph.sparse_initializers)
      scope.initializers[name] = nullptr;
    for (const TensorMessage& tensor : graph.initializers)
      scope.initializers[tensor.name] = &tensor;
    for (const NodeMessage* node : plan.nodes) {
      const std::string name = scope.prefix + std::string(node->name);
      try {
        run_node(*node, name, plan, scope);
      } catch (const ir::Fault& fault) {
        // Shape inference, and the nodes of a function or a subgraph, name themselves.
        if (std::string_view(fault.what()).starts_with("node '")) throw;
        ir::fail(fault.code(), "node '", name, "' (", node->op_type, "): ", fault.what());
      }
    }
    std::vector<Expr> outputs;
    for (const std::string_view name : graph.outputs) {
      const std::optional<Expr> value = lookup(name, "output", scope);
      if (!value) ir::fail(Code::invalid_model, "output '", name, "' has no value");
      outputs.push_back(*value);
    }
    return outputs;
  }

  std::optional<Expr> lookup(std::string_view name, std::string_view role, Scope& innermost) {
    if (name.empty()) return std::nullopt;
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) {
        return found->second;
      }
      const auto initializer = scope->initializers.find(name);
      if (initializer == scope->initializers.end()) continue;
      if (initializer->second == nullptr) {
        ir::fail(Code::unsupported, "'", name, "' is a sparse tensor, which is not supported");
      }
      return scope->values[name] = constant(builder_, tensors_.load(*initializer->second));
    }
    ir::fail(Code::invalid_model, role, " '", name,
             "' is not defined by any node, input or initializer");
  }

  void run_node(const NodeMessage& node, const std::string& name, const Schedule& plan,
                Scope& scope) {
    Operands operands{.attributes = attributes_of(node, scope)};
    for (const std::string_view input : node.inputs) {
      operands.inputs.push_back(lookup(input, "its input", scope));
    }
    for (const std::string_view output : node.outputs) {
      operands.wanted.push_back(plan.used.contains(output));
    }
    const std::vector<bool> wanted = operands.wanted;
    const FunctionMessage* function = functions_.called_by(node);
    const Results results = function != nullptr ? call(*function, std::move(operands), name, scope)
                                                : lower(node, std::move(operands), name, scope);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) continue;
      if (i >= results.size() || !results[i]) {
        ir::fail(Code::unsupported, "its output ", i, ", '", node.outputs[i],
                 "', is not supported");
      }
      scope.values[node.outputs[i]] = results[i];
    }
  }

  Results lower(const NodeMessage& node, Operands operands, const std::string& name, Scope& scope) {
    if (!scope.opset || *scope.opset < 1) {
      ir::fail(Code::invalid_model, "the model does not import the default operator set");
    }
    if (*scope.opset > kNewestOpset) {
      ir::fail(Code::unsupported, "opset ", *scope.opset, " is not supported; export for opset ",
               kNewestOpset, " or earlier");
    }
    builder_.set_name(name);
    Operation operation(builder_, static_cast<int>(*scope.opset), std::move(operands), tensors_,
                        [&](std::string_view graph) { return run_subgraph(graph, scope); });
    return operation.lower(find_lowering(node.op_type));
  }

  Results call(const FunctionMessage& function, Operands operands, const std::string& name,
               const Scope& caller) {
    const std::vector<InputMessage>& parameters = function.body.inputs;
    if (operands.inputs.size() > parameters.size()) {
      ir::fail(Code::invalid_model, "it has ", operands.inputs.size(),
               " inputs, but the function takes ", parameters.size());
    }
    Scope scope{.depth = caller.depth + 1,
                .opset = function.opset ? function.opset : caller.opset,
                .prefix = name + "/",
                .arguments = std::move(operands.attributes)};
    scope.arguments.insert(scope.arguments.end(), function.defaults.begin(),
                           function.defaults.end());
    operands.inputs.resize(parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      scope.values[parameters[i].name] = operands.inputs[i];
    }
    const auto outputs = run(function.body, schedule(function.body, scope.depth), scope);
    return {outputs.begin(), outputs.end()};
  }

  std::vector<Expr> run_subgraph(std::string_view encoded, Scope& outer) {
    const GraphMessage graph = parse_graph(encoded);
    Scope scope{&outer, outer.depth + 1, outer.opset, outer.prefix, outer.arguments};
    const Schedule plan = schedule(graph, scope.depth);
    check_operators(plan, functions_);
    return run(graph, plan, scope);
  }

  Functions functions_;
  TensorLoader& tensors_;
  ir::Builder& builder_;
};

}  // namespace

ir::Graph translate(const ModelMessage& model, TensorLoader& tensors, ir::Evaluator evaluator) {
  ir::Graph graph;
  ir::Builder builder(graph, evaluator);
  Translator(model, tensors, builder).translate_model(model);
  return graph;
}

}  // namespace plait::onnx
