#include "graph/onnx/translate.h"

#include <algorithm>
#include <unordered_map>

#include "base/fault.h"
#include "graph/ir/builder.h"
#include "graph/onnx/builder/regions.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/support.h"
#include "graph/onnx/values.h"

namespace plait::onnx {
namespace {

using base::Code;

/// A later opset may change what an operator means.
constexpr std::int64_t kNewestOpset = 29;

/// A loop's body is imported until its types settle, so nested loops multiply.
constexpr int kMostImports = 10'000;

/// No `base::Fault`, which would make control flow try another way.
struct TooLarge : std::exception {};

using Attributes = std::vector<AttributeMessage>;

/// The names of one graph or one call of a function.
struct Scope {
  /// Where a subgraph looks for the names that it lacks.
  Scope* outer = nullptr;
  /// Where its nodes go.
  Body* body = nullptr;
  int depth = 0;
  std::optional<std::int64_t> opset;
  /// Goes before the names of nodes, to tell calls apart.
  std::string prefix;
  /// The attributes of the call, then the function's defaults.
  Attributes arguments;
  /// An optional input that a call leaves out has no value.
  std::unordered_map<std::string_view, std::optional<OnnxValue>> values;
  /// Initializers, which are loaded at their first use.
  std::unordered_map<std::string_view, std::variant<const TensorMessage*, const SparseMessage*>>
      initializers;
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
  Translator(const ModelMessage& model, TensorLoader& tensors, const CustomOperators* custom)
      : model_(model), functions_(model), tensors_(tensors), custom_(custom) {}

  /// Returns the specialisation key at which it had to stop, if any.
  std::string translate_into(Body& body, const ImportOptions& options) {
    const GraphMessage& graph = model_.graph;
    if (graph.outputs.empty()) base::fail(Code::invalid_model, "the graph has no outputs");
    const NodeOrder plan = schedule(graph, 0);
    check_operators(plan, functions_, custom_);
    if (!model_.functions.empty()) check_inlining(graph, functions_);
    try {
      Scope scope{.body = &body, .opset = model_.opset};
      for (const auto& [name, onnx_value] : declare_inputs(graph, options, body)) {
        scope.values.emplace(name, onnx_value);
      }
      add_outputs(body, run(graph, plan, scope));
      return {};
    } catch (const NeedsSpecialisation& needed_key) {
      // What lies ahead will be imported for a request, which is too late to learn of this.
      check_operators(plan, functions_, custom_, true);
      body.builder().output({}, needed_key.value);
      return needed_key.reason;
    } catch (const TooLarge&) {
      base::fail(Code::unsupported, "functions and subgraphs expand to over ", kMaxInlinedNodes,
                 " nodes, or to over ", kMostImports, " copies of one subgraph");
    }
  }

 private:
  void add_outputs(Body& body, const std::vector<OnnxValue>& outputs) const {
    std::unordered_set<std::string_view> listed;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string_view name = model_.graph.outputs[i];
      if (!listed.insert(name).second) continue;
      const Kind kind = kind_of(outputs[i]);
      for (const Expr part : parts_of(body, outputs[i], kind)) {
        body.builder().output(std::string(name), part.id(), kind.form);
      }
    }
  }

  std::vector<OnnxValue> run(const GraphMessage& graph, const NodeOrder& plan, Scope& scope) {
    for (const SparseMessage& sparse : graph.sparse_initializers)
      scope.initializers[sparse.values.name] = &sparse;
    for (const TensorMessage& tensor : graph.initializers)
      scope.initializers[tensor.name] = &tensor;
    return run_from(0, graph, plan, scope);
  }

  std::vector<OnnxValue> run_from(std::size_t first, const GraphMessage& graph,
                                  const NodeOrder& plan, Scope& scope) {
    if (scope.depth > 0 && (inlined_ += plan.nodes.size()) > kMaxInlinedNodes) throw TooLarge();
    for (std::size_t i = first; i < plan.nodes.size(); ++i) {
      const NodeMessage& node = *plan.nodes[i];
      const std::string name = scope.prefix + std::string(node.name);
      try {
        try {
          run_node(node, name, plan, scope);
        } catch (const Diverges& diverges) {
          return fork(*scope.body, diverges, [&](Body& body) {
            Scope rest{&scope, &body, scope.depth, scope.opset, scope.prefix, scope.arguments};
            return run_from(i, graph, plan, rest);
          });
        }
      } catch (const base::Fault& fault) {
        // Shape inference, and the nodes of a function or a subgraph, name themselves.
        if (std::string_view(fault.what()).starts_with("node '")) throw;
        base::fail(fault.code(), "node '", name, "' (", node.op_type, "): ", fault.what());
      }
    }
    std::vector<OnnxValue> outputs;
    for (const std::string_view name : graph.outputs) {
      const std::optional<OnnxValue> value = lookup(name, "output", scope);
      if (!value) base::fail(Code::invalid_model, "output '", name, "' has no value");
      outputs.push_back(*value);
    }
    return outputs;
  }

  std::optional<OnnxValue> lookup(std::string_view name, std::string_view role, Scope& innermost) {
    if (name.empty()) return std::nullopt;
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) {
        if (!found->second) return std::nullopt;
        return local(*innermost.body, *found->second);
      }
      const auto initializer = scope->initializers.find(name);
      if (initializer == scope->initializers.end()) continue;
      const Expr value =
          constant(scope->body->builder(),
                   std::visit([&](const auto* tensor) { return tensors_.load(*tensor); },
                              initializer->second));
      scope->values[name] = value;
      return innermost.body->local(value);
    }
    base::fail(Code::invalid_model, role, " '", name,
               "' is not defined by any node, input or initializer");
  }

  void run_node(const NodeMessage& node, const std::string& name, const NodeOrder& plan,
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
        base::fail(Code::unsupported, "its output ", i, ", '", node.outputs[i],
                   "', is not supported");
      }
      scope.values[node.outputs[i]] = results[i];
    }
  }

  Results lower(const NodeMessage& node, Operands operands, const std::string& name, Scope& scope) {
    if (node.domain.empty() && scope.opset.value_or(0) < 1) {
      base::fail(Code::invalid_model, "the model does not import the default operator set");
    }
    const std::int64_t opset = std::max<std::int64_t>(scope.opset.value_or(kNewestOpset), 1);
    if (opset > kNewestOpset) {
      base::fail(Code::unsupported, "opset ", opset, " is not supported; export for opset ",
                 kNewestOpset, " or earlier");
    }
    const std::string type = qualified_type(node);
    const std::string origin = base::str("node '", name, "' (", type, ")");
    scope.body->builder().set_name(name, origin);
    const OperatorFunction* lowering = find_lowering(type);
    const Attributes attributes = lowering == nullptr ? operands.attributes : Attributes();
    Operation operation(
        *scope.body, static_cast<int>(opset), std::move(operands), tensors_,
        [&](std::string_view graph, Body& body, const std::vector<OnnxValue>& inputs) {
          std::vector<OnnxValue> outputs = run_subgraph(graph, body, inputs, scope);
          body.builder().set_name(name, origin);
          return outputs;
        });
    if (lowering != nullptr) return operation.lower(*lowering);
    return lower_custom(*custom_, type, attributes, operation);
  }

  Results call(const FunctionMessage& function, Operands operands, const std::string& name,
               const Scope& caller) {
    const std::vector<ValueMessage>& parameters = function.body.inputs;
    if (operands.inputs.size() > parameters.size()) {
      base::fail(Code::invalid_model, "it has ", operands.inputs.size(),
                 " inputs, but the function takes ", parameters.size());
    }
    Scope scope{.body = caller.body,
                .depth = caller.depth + 1,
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

  std::vector<OnnxValue> run_subgraph(std::string_view encoded, Body& body,
                                      const std::vector<OnnxValue>& inputs, Scope& outer) {
    if (++imports_[encoded.data()] > kMostImports) throw TooLarge();
    const GraphMessage graph = parse_graph(encoded);
    if (inputs.size() > graph.inputs.size()) {
      reject("its subgraph takes ", graph.inputs.size(), " inputs, but gets ", inputs.size());
    }
    Scope scope{&outer, &body, outer.depth + 1, outer.opset, outer.prefix, outer.arguments};
    for (std::size_t i = 0; i < inputs.size(); ++i) scope.values[graph.inputs[i].name] = inputs[i];
    const NodeOrder plan = schedule(graph, scope.depth);
    check_operators(plan, functions_, custom_);
    return run(graph, plan, scope);
  }

  const ModelMessage& model_;
  Functions functions_;
  TensorLoader& tensors_;
  const CustomOperators* custom_;
  std::size_t inlined_ = 0;
  /// By subgraph.
  std::unordered_map<const char*, int> imports_;
};

}  // namespace

Import translate(const ModelMessage& model, const ImportOptions& options,
                 std::span<const ir::Value> key_values, TensorLoader& tensors,
                 ir::Evaluator evaluator) {
  Body body(evaluator, key_values);
  std::string needed_key =
      Translator(model, tensors, options.custom.get()).translate_into(body, options);
  return {.graph = body.take_graph(), .needed_key = std::move(needed_key)};
}

}  // namespace plait::onnx
