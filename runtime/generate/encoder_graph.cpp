#include "runtime/generate/encoder_graph.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "graph/passes/pass.h"
#include "kernels/reference/evaluate.h"
#include "runtime/generate/decoder_graph.h"

namespace plait::generate {
namespace {

using ir::DType;
using ir::ValueId;

ValueId supply_encoder(ir::Builder& b, const onnx::Declared& input) {
  if (input.form != ir::Form::tensor || !input.dtype || input.shape.size() < 2)
    refuse("its encoder's input '", input.name, "' must be a tensor with a batch axis");
  b.set_name(input.name);
  ir::Shape shape{1};
  for (const auto& [size, name] : std::span(input.shape).subspan(1)) {
    shape.push_back(
        size >= 0 ? size : b.symbol(name.empty() ? base::str(input.name, shape.size()) : name));
    b.require(ir::need::at_least("the length of the encoder's input", shape.back(), 1));
  }
  if (input.name == "attention_mask") return b.broadcast(b.scalar(*input.dtype, 1), shape);
  const DType given = ir::is_float(*input.dtype) ? DType::f32 : DType::i64;
  return b.cast(b.input(input.name, {given, shape}), *input.dtype);
}

/// Copies a graph with its inputs to the start of another, and returns its first output there.
ValueId splice(ir::Builder& b, const ir::Graph& graph) {
  for (const std::string& symbol : graph.symbols) b.symbol(symbol);
  for (const ir::Requirement& requirement : graph.requirements) b.require(requirement);
  std::vector<ValueId> copies(graph.values.size());
  for (const ir::Port& port : graph.inputs)
    copies[port.value] = b.input(port.name, graph.type(port.value));
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.is_constant(id)) copies[id] = b.constant(graph.type(id), graph.values[id].data);
  }
  for (ir::Node node : graph.nodes) {
    for (ValueId& input : node.inputs) input = copies[input];
    b.set_name(node.name);
    copies[node.output] = b.add(node.op, node.inputs, node.attrs, node.regions);
  }
  return copies[graph.outputs[0].value];
}

/// For one token with no past. Only what depends on the encoder's output alone will be kept.
ValueId supply_first_step(ir::Builder& b, const onnx::Declared& input, ValueId encoded) {
  const DType dtype = input.dtype.value_or(DType::i64);
  b.set_name(input.name);
  if (input.name == kEncoded) return b.cast(encoded, dtype);
  if (input.name == "encoder_attention_mask")
    return b.broadcast(b.scalar(dtype, 1), {1, b.shape(encoded)[1]});
  ir::Shape shape;
  for (const auto& [size, name] : input.shape)
    shape.push_back(size >= 0 ? size : input.name.starts_with(kPast) && shape.size() == 2 ? 0 : 1);
  return b.broadcast(b.scalar(dtype, input.name.ends_with("attention_mask") ? 1 : 0), shape);
}

}  // namespace

onnx::Import import_encoder(const std::filesystem::path& encoder,
                            const std::filesystem::path& first_step,
                            std::span<const std::string> outputs,
                            const std::shared_ptr<const onnx::CustomOperators>& custom) {
  const auto import = [&](const std::filesystem::path& path, const auto& supply) {
    onnx::Import model =
        onnx::import_model(path, reference::evaluate, {.supply_input = supply, .custom = custom});
    if (model.resume) refuse(model.needed_key, " is known only at run time");
    return model;
  };
  const ir::Graph first = import(encoder, supply_encoder).graph;
  if (first.inputs.empty() || first.outputs.empty() ||
      first.type(first.outputs[0].value).rank() != 3)
    refuse("its encoder needs an input, and a first output of the shape [batch, length, width]");

  ValueId encoded = 0;
  onnx::Import model = import(first_step, [&](ir::Builder& b, const onnx::Declared& input) {
    if (b.graph().inputs.empty()) encoded = splice(b, first);
    return supply_first_step(b, input, encoded);
  });
  std::vector<ir::Port> ports;
  for (const std::string& name : outputs) {
    ports.push_back(
        {name, name == kEncoded ? encoded : port_named(model.graph.outputs, present_of(name))});
  }
  model.graph.outputs = std::move(ports);
  ir::remove_dead_code(model.graph);
  return model;
}

}  // namespace plait::generate
