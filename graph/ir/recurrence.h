// What the composite `recurrence` means.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "graph/ir/expr.h"

namespace plait::ir {

/// A function that a cell may apply to its gates.
struct CellFunction {
  std::string_view name;
  /// How many of alpha and beta it takes, and their defaults.
  int parameters;
  double alpha;
  double beta;
  expr::Expr (*apply)(expr::Expr x, double alpha, double beta);
};

std::span<const CellFunction> cell_functions();

struct CellKind {
  /// The one that a node's attribute `cell` names. Throws if there is none.
  static const CellKind& of(const Attrs& attrs);

  std::string_view name;
  int gates;
  int states;
  /// The names of its functions, unless the attributes f, g and h name others.
  std::span<const std::string_view> functions;
};

/// The attribute that names a cell's function of that number.
std::string function_attribute(std::size_t index);

/// The position among a node's operands of its lengths or its peepholes.
std::optional<std::size_t> lengths_operand(const Graph& graph, const Node& node);
std::optional<std::size_t> peepholes_operand(const Graph& graph, const Node& node);

/// A loop over the steps.
ValueId expand_recurrence(Builder& builder, const Node& node);

}  // namespace plait::ir
