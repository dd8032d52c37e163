#pragma once

#include <cstdint>
#include <map>

#include "graph/onnx/builder/expr.h"

namespace plait::onnx {

/// A table of i64 in the graph, which is searched by bisection.
class Lookup {
 public:
  using Table = std::map<std::int64_t, std::int64_t>;

  Lookup(ir::Builder& builder, const Table& table);

  /// The value of each key, or 0 if it has none.
  Expr operator()(Expr keys) const;

 private:
  Expr column(ir::Builder& builder, const Table& table, bool of_keys) const;

  std::int64_t size_;
  Expr keys_;
  Expr values_;
};

/// The i64 that stands for each number or string. Equal ones get the same, and so do all NaNs.
Expr as_keys(Expr x);
/// The same for a constant.
Integers keys_of(Expr list);

/// For each element, 1 more than the last position at which the constant `list` has it, or else 0.
Expr positions_in(Expr list, Expr x);

}  // namespace plait::onnx
