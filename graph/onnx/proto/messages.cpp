// The case labels are the field numbers of onnx.proto.
#include "graph/onnx/proto/messages.h"

#include "base/fault.h"
#include "graph/onnx/proto/wire.h"

namespace plait::onnx {
namespace {

void append_integers(const Field& field, Integers& list) {
  for (auto rest = field.elements(WireType::varint); !rest.empty();) {
    list.push_back(take_varint(rest));
  }
}

void append_reals(const Field& field, std::vector<float>& list) {
  for (auto rest = field.elements(WireType::fixed32); !rest.empty();) {
    list.push_back(take_float(rest));
  }
}

/// The text or message in a field that occurs once; empty if it is missing.
std::string_view part(std::string_view message, std::uint64_t number) {
  std::string_view found;
  while (const auto field = take_field(message)) {
    if (field->number() == number) found = field->bytes();
  }
  return found;
}

std::string_view domain_named(std::string_view name) {
  return name == "ai.onnx" ? std::string_view() : name;
}

void read_opset(std::string_view bytes, std::optional<std::int64_t>& default_version) {
  if (!domain_named(part(bytes, 1)).empty()) return;
  while (const auto field = take_field(bytes)) {
    if (field->number() == 2) default_version = field->integer();
  }
}

AttributeKind kind_numbered(std::int64_t number) {
  const bool known = (number > 0 && number <= static_cast<std::int64_t>(AttributeKind::texts)) ||
                     number == static_cast<std::int64_t>(AttributeKind::sparse) ||
                     number == static_cast<std::int64_t>(AttributeKind::type);
  return known ? static_cast<AttributeKind>(number) : AttributeKind::other;
}

AttributeMessage parse_attribute(std::string_view bytes) {
  AttributeMessage attribute;
  while (const auto field = take_field(bytes)) {
    switch (field->number()) {
      case 1: attribute.name = field->bytes(); break;
      case 2: attribute.real = field->real(); break;
      case 3: attribute.integer = field->integer(); break;
      case 4:
      case 5:
      case 6:
      case 22:
      case 14: attribute.bytes = field->bytes(); break;
      case 7: append_reals(*field, attribute.reals); break;
      case 8: append_integers(*field, attribute.integers); break;
      case 9: attribute.texts.push_back(field->bytes()); break;
      case 20: attribute.kind = kind_numbered(field->integer()); break;
      case 21: attribute.reference = field->bytes(); break;
      default: break;
    }
  }
  return attribute;
}

NodeMessage parse_node(std::string_view bytes) {
  NodeMessage node;
  while (const auto field = take_field(bytes)) {
    switch (field->number()) {
      case 1: node.inputs.push_back(field->bytes()); break;
      case 2: node.outputs.push_back(field->bytes()); break;
      case 3: node.name = field->bytes(); break;
      case 4: node.op_type = field->bytes(); break;
      case 5: node.attributes.push_back(parse_attribute(field->bytes())); break;
      case 7: node.domain = domain_named(field->bytes()); break;
      case 8: node.overload = field->bytes(); break;
      default: break;
    }
  }
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  return node;
}

std::vector<DimensionMessage> parse_shape(std::string_view bytes) {
  std::vector<DimensionMessage> shape;
  while (const auto entry = take_field(bytes)) {
    if (entry->number() != 1) continue;
    DimensionMessage& dimension = shape.emplace_back();
    for (std::string_view rest = entry->bytes(); const auto field = take_field(rest);) {
      if (field->number() == 1) dimension.size = field->integer();
      if (field->number() == 2) dimension.name = field->bytes();
    }
  }
  return shape;
}

ValueMessage parse_value(std::string_view bytes) {
  return {part(bytes, 1), parse_type(part(bytes, 2))};
}

FunctionMessage parse_function(std::string_view bytes) {
  FunctionMessage function;
  while (const auto field = take_field(bytes)) {
    switch (field->number()) {
      case 1: function.name = field->bytes(); break;
      case 4: function.body.inputs.push_back({.name = field->bytes()}); break;
      case 5: function.body.outputs.push_back(field->bytes()); break;
      case 7: function.body.nodes.push_back(parse_node(field->bytes())); break;
      case 9: read_opset(field->bytes(), function.opset); break;
      case 10: function.domain = domain_named(field->bytes()); break;
      case 11: function.defaults.push_back(parse_attribute(field->bytes())); break;
      case 13: function.overload = field->bytes(); break;
      default: break;
    }
  }
  return function;
}

}  // namespace

TensorMessage parse_tensor(std::string_view bytes) {
  TensorMessage tensor{.encoded = bytes};
  while (const auto field = take_field(bytes)) {
    switch (field->number()) {
      case 1: append_integers(*field, tensor.dims); break;
      case 2: tensor.data_type = field->integer(); break;
      case 8: tensor.name = field->bytes(); break;
      case 9: tensor.raw_data = field->bytes(); break;
      case 13: tensor.external_data[part(field->bytes(), 1)] = part(field->bytes(), 2); break;
      case 14: tensor.is_external = field->integer() == 1; break;
      default: break;
    }
  }
  return tensor;
}

SparseMessage parse_sparse(std::string_view bytes) {
  SparseMessage sparse{parse_tensor(part(bytes, 1)), parse_tensor(part(bytes, 2))};
  while (const auto field = take_field(bytes)) {
    if (field->number() == 3) append_integers(*field, sparse.dims);
  }
  return sparse;
}

TypeMessage parse_type(std::string_view bytes) {
  TypeMessage type;
  type.is_optional = !part(bytes, 9).empty();
  if (type.is_optional) bytes = part(part(bytes, 9), 1);
  type.is_sequence = !part(bytes, 4).empty();
  if (type.is_sequence) bytes = part(part(bytes, 4), 1);
  for (std::string_view map = part(bytes, 5); const auto field = take_field(map);) {
    if (field->number() == 1) type.key_type = field->integer();
    if (field->number() == 2) bytes = field->bytes();
  }
  std::string_view tensor_type = part(bytes, 1);
  type.holds_tensors = !tensor_type.empty();
  while (const auto field = take_field(tensor_type)) {
    if (field->number() == 1) type.data_type = field->integer();
    if (field->number() == 2) type.shape = parse_shape(field->bytes());
  }
  return type;
}

std::string qualified_type(const NodeMessage& node) {
  return base::str(node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

GraphMessage parse_graph(std::string_view bytes) {
  GraphMessage graph;
  while (const auto field = take_field(bytes)) {
    switch (field->number()) {
      case 1: graph.nodes.push_back(parse_node(field->bytes())); break;
      case 5: graph.initializers.push_back(parse_tensor(field->bytes())); break;
      case 11: graph.inputs.push_back(parse_value(field->bytes())); break;
      case 12:
        graph.outputs.push_back(part(field->bytes(), 1));
        graph.output_types.push_back(parse_type(part(field->bytes(), 2)));
        break;
      case 15: graph.sparse_initializers.push_back(parse_sparse(field->bytes())); break;
      default: break;
    }
  }
  return graph;
}

ModelMessage parse_model(std::string_view bytes) {
  ModelMessage model;
  bool has_graph = false;
  bool has_opsets = false;
  while (const auto field = take_field(bytes)) {
    switch (field->number()) {
      case 1: model.ir_version = field->integer(); break;
      case 7:
        model.graph = parse_graph(field->bytes());
        has_graph = true;
        break;
      case 8:
        read_opset(field->bytes(), model.opset);
        has_opsets = true;
        break;
      case 14: model.metadata[part(field->bytes(), 1)] = part(field->bytes(), 2); break;
      case 25: model.functions.push_back(parse_function(field->bytes())); break;
      default: break;
    }
  }
  if (!has_graph || !has_opsets) {
    base::fail(base::Code::invalid_model, "the file is cut off or not an ONNX model: it has no ",
               has_graph ? "operator set" : "graph");
  }
  return model;
}

}  // namespace plait::onnx
