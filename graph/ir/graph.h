#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/ir/attrs.h"
#include "graph/ir/bytes.h"
#include "graph/ir/dtype.h"
#include "graph/ir/op.h"
#include "graph/shape/dim.h"
#include "graph/shape/requirement.h"

namespace plait::ir {

/// No value has more axes.
inline constexpr int kMaxRank = 12;

/// Indices into `Graph::values` and `Graph::nodes`.
using ValueId = std::int32_t;
using NodeId = std::int32_t;
inline constexpr NodeId kNoNode = -1;

/// Every value is a dense, row-major tensor of known rank.
struct Type {
  DType dtype = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Type&) const = default;
};

/// A graph input, a constant, or the output of a node.
struct Value {
  Type type;
  /// The elements of a constant; null for any other value.
  Bytes data;
  NodeId producer = kNoNode;

  bool is_constant() const { return data != nullptr; }
};

struct Graph;

struct Node {
  Op op = Op::add;
  std::vector<ValueId> inputs;
  ValueId output = 0;
  Attrs attrs;
  /// The name of the model's node that it came from; several may share one.
  std::string name;
  std::vector<Graph> regions;
};

/// The symbols that a node sets, which no earlier node mentions.
std::vector<int> symbols_set_by(const Node& node);

/// What a user gives or gets at a port. All but a `tensor` are *packed* into three ports in a row,
/// of one name: whether the value is there (bool []), a row for each of its tensors with the rank
/// and then the sizes (i64 [n, 1 + kMaxRank], filled up with ones), and all the elements, end to
/// end. For maps the three are true, the keys [k], and the values [k] or [maps, k].
enum class Form : std::uint8_t {
  tensor,
  any_rank,
  optional_tensor,
  sequence,
  optional_sequence,
  map,
  map_sequence,
};
inline bool has_maps(Form form) { return form == Form::map || form == Form::map_sequence; }
inline constexpr int kPackedPorts = 3;
inline constexpr int kPackedRow = 1 + kMaxRank;

struct Port {
  std::string name;
  ValueId value = 0;
  Form form = Form::tensor;
};

/// A computation in SSA form. Add to it with `Builder`, and change it with `rewrite`.
struct Graph {
  /// The names of the symbols that dimensions refer to. The first are axes of the inputs, and
  /// nodes set the others, in order.
  std::vector<std::string> symbols;
  std::vector<Value> values;
  /// Each node comes after those whose outputs it uses.
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  /// An output may be any value, and a value may be several outputs.
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;

  const Type& type(ValueId id) const { return values[id].type; }
  const Shape& shape(ValueId id) const { return values[id].type.shape; }
  bool is_constant(ValueId id) const { return values[id].is_constant(); }
  /// The sizes of a value whose shape is constant; throws for any other.
  std::vector<std::int64_t> extents(ValueId id) const;

  /// The node that computes a value, or null. With `op`, also null if it is another operator.
  const Node* producer(ValueId id) const;
  const Node* producer(ValueId id, Op op) const;

  /// For each value, how many operands and graph outputs refer to it.
  std::vector<int> use_counts() const;
};

/// "node 'fc1' (matmul)", for messages.
std::string label(Op op, const std::string& name);
inline std::string label(const Node& node) { return label(node.op, node.name); }

/// Throws a fault that names the first thing that is wrong with the graph.
void verify(const Graph& graph);

}  // namespace plait::ir
