#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fault.h"
#include "graph/onnx/builder/onnx_value.h"
#include "graph/onnx/proto/messages.h"

namespace plait::onnx {

class Operation;
class TensorLoader;

/// Adds what an ONNX node computes to the graph, and returns its first output, or all of them.
using OperatorFunction = std::variant<Expr (*)(Operation&), std::vector<OnnxValue> (*)(Operation&)>;

struct Operands {
  std::vector<std::optional<OnnxValue>> inputs;
  std::vector<AttributeMessage> attributes;
  /// For each output, whether anything uses it.
  std::vector<bool> wanted;
};
using Results = std::vector<std::optional<OnnxValue>>;

/// The model breaks ONNX's rules.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  base::fail(base::Code::invalid_model, parts...);
}

/// The model is valid, but `parts` name something that cannot be imported.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  base::fail(base::Code::unsupported, parts..., " is not supported");
}

/// One ONNX node, as its lowering sees it. It notes which inputs and attributes are read, and any
/// other is a refusal: a form that a lowering does not know cannot give a wrong value.
class Operation {
 public:
  using SubgraphRunner = std::function<std::vector<OnnxValue>(std::string_view encoded, Body&,
                                                              const std::vector<OnnxValue>&)>;

  Operation(Body& body, int opset, Operands operands, TensorLoader& tensors,
            SubgraphRunner run_subgraph);

  Results lower(OperatorFunction lowering);

  Body& body() const { return body_; }
  ir::Builder& builder() const { return body_.builder(); }
  int opset() const { return opset_; }
  /// For an operator that meant something else before that version.
  void needs_opset(int version) const;
  /// Adds a condition on sizes, which is checked for each request unless it can be proved.
  void require(std::optional<ir::Requirement> needed) const {
    builder().require(std::move(needed));
  }
  /// The same for the size of an axis of `x`, which the message calls `role`.
  void require_axis(std::string_view role, Expr x, std::int64_t axis, const Dim& size,
                    ir::Relation relation = ir::Relation::equal) const;

  /// The elements of a small integer tensor that is never negative, whatever it is computed from.
  /// This is how an operator gets an output size that depends on elements.
  Shape bind_sizes(Expr counts) const { return body_.sizes(counts, Sign::never_negative); }
  /// The number that a size has. A last resort: the model is compiled for each.
  std::int64_t fixed(const Dim& size) const { return body_.fixed(size, "a size"); }
  /// An i64 of rank 0 that differs from run to run.
  Expr nonce() const { return {builder(), builder().add(Op::nonce, {})}; }

  /// A constant list of strings.
  Expr strings(const Names& texts);

  std::size_t input_count() const { return operands_.inputs.size(); }
  bool has_input(std::size_t index) const;
  OnnxValue onnx_value(std::size_t index);
  /// These two also take an optional, which must then have a value.
  Expr input(std::size_t index);
  Sequence sequence(std::size_t index);
  /// All of them; there is at least one.
  std::vector<Expr> inputs();
  /// The elements of an input that decides a shape, as in `Body::sizes`. `role` is its name in the
  /// specification. Only offsets may be negative at run time.
  Shape sizes_input(std::size_t index, std::string_view role, Sign sign = Sign::never_negative);
  /// The same as numbers. Unless they are constant, the model is compiled for each set of them.
  Integers integers_input(std::size_t index, std::string_view role);
  /// A list that is an attribute before opset `moved` and an input from then on, if it is given.
  std::optional<Shape> sizes(std::string_view name, int moved, std::size_t index,
                             Sign sign = Sign::never_negative);
  std::optional<Integers> integers(std::string_view name, int moved, std::size_t index);

  bool has(std::string_view name) const;
  /// Without a fallback, the attribute is required.
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<double> fallback = {});
  Integers integers(std::string_view name, std::optional<Integers> fallback = {});
  std::vector<double> reals(std::string_view name);
  std::string_view text(std::string_view name);
  Names texts(std::string_view name);
  TypeMessage type(std::string_view name);
  /// A text that must be one of `options`; the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options);
  Expr tensor(std::string_view name);
  Expr sparse_tensor(std::string_view name);
  /// Adds the nodes of a graph attribute to `body`, and returns its outputs.
  std::vector<OnnxValue> subgraph(std::string_view name, Body& body,
                                  const std::vector<OnnxValue>& inputs);
  /// To read its declarations.
  GraphMessage graph(std::string_view name);

  /// For what has no effect on the result.
  void ignore(std::string_view name);
  void ignore_input(std::size_t index);

  std::size_t output_count() const { return operands_.wanted.size(); }
  bool wants(std::size_t index) const { return index < output_count() && operands_.wanted[index]; }
  void set_output(std::size_t index, OnnxValue value);

 private:
  const AttributeMessage& attribute(std::string_view name, AttributeKind kind,
                                    std::string_view expected);

  Expr constant_input(std::size_t index, std::string_view role);
  OnnxValue unwrapped(std::size_t index);

  Body& body_;
  int opset_;
  Operands operands_;
  TensorLoader& tensors_;
  SubgraphRunner run_subgraph_;
  std::vector<bool> read_inputs_;
  std::vector<bool> read_attributes_;
  Results results_;
};

}  // namespace plait::onnx
