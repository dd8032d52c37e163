#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The parts of onnx.proto that decide what a model computes. Every view points into the file.
// Tensors' elements and nested graphs stay encoded until they are needed.
namespace plait::onnx {

using Integers = std::vector<std::int64_t>;
using Names = std::vector<std::string_view>;

struct TensorMessage {
  std::string_view name;
  std::int64_t data_type = 0;
  Integers dims;
  std::optional<std::string_view> raw_data;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
  /// The whole message, which holds the elements if they are neither raw nor external.
  std::string_view encoded;
};

struct SparseMessage {
  /// Its name is the tensor's.
  TensorMessage values;
  TensorMessage indices;
  Integers dims;
};

/// Numbered as AttributeProto.AttributeType.
enum class AttributeKind : std::uint8_t {
  other = 0,
  real = 1,
  integer = 2,
  text = 3,
  tensor = 4,
  graph = 5,
  reals = 6,
  integers = 7,
  texts = 8,
  sparse = 11,
  type = 13,
};

struct AttributeMessage {
  std::string_view name;
  /// In a function's body: the attribute of the call that gives the value.
  std::string_view reference;
  AttributeKind kind = AttributeKind::other;
  float real = 0;
  std::int64_t integer = 0;
  /// A text, or an encoded tensor, sparse tensor, graph or type.
  std::string_view bytes;
  std::vector<float> reals;
  Integers integers;
  Names texts;
};

struct NodeMessage {
  /// A node without a name goes by that of its first output.
  std::string_view name;
  std::string_view op_type;
  /// Empty for the default domain.
  std::string_view domain;
  std::string_view overload;
  /// An empty name stands for an optional input or output that is left out.
  Names inputs;
  Names outputs;
  std::vector<AttributeMessage> attributes;
};

struct DimensionMessage {
  /// Negative if the size is not fixed.
  std::int64_t size = -1;
  std::string_view name;
};

struct TypeMessage {
  /// Whether it is a tensor, a map of them, a sequence of either, or an optional of any of those.
  bool holds_tensors = false;
  /// 0 unless it has maps.
  std::int64_t key_type = 0;
  bool is_sequence = false;
  bool is_optional = false;
  std::int64_t data_type = 0;
  std::optional<std::vector<DimensionMessage>> shape;
};

struct ValueMessage {
  std::string_view name;
  TypeMessage type;
};

struct GraphMessage {
  std::vector<NodeMessage> nodes;
  std::vector<TensorMessage> initializers;
  std::vector<SparseMessage> sparse_initializers;
  std::vector<ValueMessage> inputs;
  Names outputs;
  /// One for each output, except in a function.
  std::vector<TypeMessage> output_types;
};

struct FunctionMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  /// The version of the default domain, if it imports that.
  std::optional<std::int64_t> opset;
  std::vector<AttributeMessage> defaults;
  /// Its inputs have only names.
  GraphMessage body;
};

struct ModelMessage {
  std::int64_t ir_version = 0;
  std::optional<std::int64_t> opset;
  GraphMessage graph;
  std::vector<FunctionMessage> functions;
  std::map<std::string_view, std::string_view> metadata;
};

ModelMessage parse_model(std::string_view bytes);
GraphMessage parse_graph(std::string_view bytes);
TensorMessage parse_tensor(std::string_view bytes);
SparseMessage parse_sparse(std::string_view bytes);
TypeMessage parse_type(std::string_view bytes);

/// The operator's name, after its domain and a dot unless that is the default one.
std::string qualified_type(const NodeMessage& node);

}  // namespace plait::onnx
