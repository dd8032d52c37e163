#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/ir/call.h"
#include "graph/ir/graph.h"

namespace plait::ir {

/// Appends to a graph, inferring types and recording requirements as it goes. Adding anything
/// invalidates references to the graph's values and nodes.
class Builder {
 public:
  /// With an evaluator, `add` folds arithmetic on sizes and on small constants instead of adding a
  /// node, so that a shape computed by the model is known to the node that uses it.
  explicit Builder(Graph& graph, Evaluator evaluator = nullptr);

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  Evaluator evaluator() const { return evaluator_; }
  Type type(ValueId id) const { return graph_.type(id); }
  Shape shape(ValueId id) const { return graph_.shape(id); }
  DType dtype(ValueId id) const { return graph_.type(id).dtype; }
  int rank(ValueId id) const { return graph_.type(id).rank(); }

  /// Names the nodes that are added from now on. `origin` is what messages call them all, such as
  /// "node 'q' (Squeeze)"; without it, each goes by its `label`.
  void set_name(std::string name, std::string origin = {}) {
    name_ = std::move(name);
    origin_ = std::move(origin);
  }
  const std::string& name() const { return name_; }
  const std::string& origin() const { return origin_; }

  /// The symbol of that name, added if it is new.
  Dim symbol(const std::string& name);
  /// A symbol that is sure to be new, named after the current node.
  Dim new_symbol();
  ValueId input(std::string name, Type type, Form form = Form::tensor);
  void output(std::string name, ValueId value, Form form = Form::tensor);

  ValueId constant(Type type, Bytes data);
  /// A constant of rank 0.
  ValueId scalar(DType dtype, double value);
  /// An integer tensor of constant shape that holds `values`: a constant if they all are.
  ValueId dims(const Shape& values, const Shape& shape, DType dtype = DType::i64);

  /// Adds a node and returns its output.
  ValueId add(Op op, std::vector<ValueId> inputs, Attrs attrs = {},
              std::vector<Graph> regions = {});
  /// These return `x` itself where nothing would change.
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const std::vector<std::int64_t>& perm);
  ValueId broadcast(ValueId x, const Shape& shape);
  ValueId cast(ValueId x, DType dtype);

  /// Records what `need` gives, by default in the current name. Throws if it can never hold.
  void require(std::optional<Requirement> requirement);

  /// A lower bound that holds for every request that meets the requirements so far.
  std::int64_t lower_bound(const Dim& dim) const;

  /// The elements of a small integer or bool tensor, if they are known in terms of the symbols.
  std::optional<Shape> contents(ValueId id) const;

 private:
  ValueId add_value(Value value);

  Graph& graph_;
  Evaluator evaluator_;
  std::string name_;
  std::string origin_;
  std::set<Requirement, RequirementOrder> recorded_;
  /// By expression without its constant part.
  std::map<Dim, std::int64_t, DimOrder> lower_bounds_;
};

/// Adds the primitives that a composite node stands for, and returns their result.
ValueId expand(Builder& builder, const Node& node);

}  // namespace plait::ir
