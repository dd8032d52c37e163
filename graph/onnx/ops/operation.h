#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/ir/fault.h"
#include "graph/onnx/messages.h"
#include "graph/onnx/ops/expr.h"

namespace plait::onnx {

class Operation;
class TensorLoader;

/// Adds what an ONNX node computes to the graph, and returns its first output.
using Lowering = Expr (*)(Operation&);

struct Operands {
  std::vector<std::optional<Expr>> inputs;
  std::vector<AttributeMessage> attributes;
  /// For each output, whether anything uses it.
  std::vector<bool> wanted;
};
using Results = std::vector<std::optional<Expr>>;

/// The model breaks ONNX's rules.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  ir::fail(ir::Code::invalid_model, parts...);
}

/// The model is valid, but `parts` name something that cannot be imported.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  ir::fail(ir::Code::unsupported, parts..., " is not supported");
}

/// One ONNX node, as its lowering sees it. It notes which inputs and attributes are read, and any
/// other is a refusal: a form that a lowering does not know cannot give a wrong value.
class Operation {
 public:
  using SubgraphRunner = std::function<std::vector<Expr>(std::string_view encoded)>;

  Operation(ir::Builder& builder, int opset, Operands operands, TensorLoader& tensors,
            SubgraphRunner run_subgraph);

  Results lower(Lowering lowering);

  ir::Builder& builder() const { return builder_; }
  int opset() const { return opset_; }
  /// For an operator that meant something else before that version.
  void needs_opset(int version) const;
  /// Adds a condition on sizes, which is checked for each request unless it can be proved.
  void require(const Dim& lhs, ir::Relation relation, const Dim& rhs) const;

  bool has_input(std::size_t index) const;
  Expr input(std::size_t index);
  /// All of them; there is at least one.
  std::vector<Expr> inputs();
  /// The elements of an input that decides a shape, and so must be known from the inputs' sizes.
  /// `role` is its name in the specification.
  Shape sizes_input(std::size_t index, std::string_view role);
  /// The same, for one that must not even depend on those.
  Integers integers_input(std::size_t index, std::string_view role);
  std::vector<double> reals_input(std::size_t index, std::string_view role);
  /// A list that is an attribute before opset `moved` and an input from then on, if it is given.
  std::optional<Shape> sizes(std::string_view name, int moved, std::size_t index);
  std::optional<Integers> integers(std::string_view name, int moved, std::size_t index);

  bool has(std::string_view name) const;
  /// Without a fallback, the attribute is required.
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<double> fallback = {});
  Integers integers(std::string_view name, std::optional<Integers> fallback = {});
  std::vector<double> reals(std::string_view name);
  std::string_view text(std::string_view name);
  /// A text that must be one of `options`; the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options);
  Expr tensor(std::string_view name);
  /// Adds the nodes of a graph attribute, and returns its outputs.
  std::vector<Expr> subgraph(std::string_view name);

  /// For what has no effect on the result.
  void ignore(std::string_view name);
  void ignore_input(std::size_t index);

  std::size_t output_count() const { return operands_.wanted.size(); }
  bool wants(std::size_t index) const { return index < output_count() && operands_.wanted[index]; }
  void set_output(std::size_t index, Expr value);

 private:
  const AttributeMessage& attribute(std::string_view name, AttributeKind kind,
                                    std::string_view expected);

  ir::Builder& builder_;
  int opset_;
  Operands operands_;
  TensorLoader& tensors_;
  SubgraphRunner run_subgraph_;
  std::vector<bool> read_inputs_;
  std::vector<bool> read_attributes_;
  Results results_;
};

}  // namespace plait::onnx
