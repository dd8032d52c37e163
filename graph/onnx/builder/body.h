#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/onnx/builder/expr.h"
#include "graph/shape/last_symbol.h"

namespace plait::onnx {

/// Thrown where the import cannot go on without the elements of a value of the model's graph.
struct NeedsSpecialisation {
  ir::ValueId value = 0;
  /// What needs them, for messages.
  std::string reason;
};

enum class Sign : std::uint8_t { never_negative, any };

/// A graph that is being built: the model's, or a region inside another. It has the two ways to use
/// elements that only a request knows: to bind them to symbols, and to ask for them.
class Body {
 public:
  /// `key_values` are the values of the first specialisation keys, in the order of their use.
  Body(ir::Evaluator evaluator, std::span<const ir::Value> key_values);
  explicit Body(Body* outer);
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  ir::Builder& builder() { return builder_; }
  ir::Graph take_graph() { return std::move(graph_); }

  /// A value of this graph or of one around it, as a value of this one.
  Expr local(Expr x);
  /// The outer values behind the inputs that `local` has added.
  const std::vector<ir::ValueId>& captured() const { return captured_; }
  /// Whether a size means the same in the outer graph.
  bool is_inherited(const Dim& dim) { return last_symbol_.of(dim) < inherited_; }

  /// In a loop's body: the rank to assume for an item of a sequence that has had none so far.
  std::optional<int> guessed_rank() const { return guessed_rank_; }
  void guess_rank(int rank) { guessed_rank_ = rank; }

  /// What a condition is taken to be from now on, here and in the regions inside.
  void assume(Expr condition, bool holds) { assumed_[condition.id()] = holds; }
  std::optional<bool> assumed(ir::ValueId condition) const;
  /// How many conditions are so taken.
  std::size_t assumptions() const;

  /// The elements of an integer tensor. Those that do not follow from sizes are bound in mid-run;
  /// with `Sign::any` they are first clamped to ±2^48.
  Shape sizes(Expr x, Sign sign);
  /// Those of its elements that need no binding.
  std::vector<std::optional<Dim>> known_sizes(Expr x);

  /// `x` as a constant. Unless it is one, the model is compiled anew for each value that it takes.
  /// Throws an `unsupported` fault if it may change within a request.
  Expr constant_value(Expr x, const std::string& reason);
  std::int64_t fixed(const Dim& dim, const std::string& reason);

 private:
  using Elements = std::vector<std::optional<Dim>>;

  Elements trace(Expr x, const std::function<Elements(Expr)>& leaf, int steps_left);
  std::int64_t count_of(Expr x);
  Shape bind(Expr x, Sign sign);
  std::optional<Expr> hoist(ir::ValueId id, int steps_left);
  std::string key_of(ir::ValueId id, int steps_left);

  Body* outer_ = nullptr;
  ir::Graph graph_;
  ir::Builder builder_;
  int inherited_ = 0;
  std::optional<int> guessed_rank_;
  ir::LastSymbol last_symbol_;

  std::vector<ir::ValueId> captured_;
  std::map<ir::ValueId, ir::ValueId> local_of_;
  std::map<ir::ValueId, ir::ValueId> outer_of_;
  std::map<ir::ValueId, Shape> bound_;
  std::map<ir::ValueId, bool> assumed_;

  std::span<const ir::Value> key_values_;
  std::map<std::string, ir::ValueId> specialised_;
  ir::DimProgram numbering_;
};

}  // namespace plait::onnx
