#pragma once

#include <optional>
#include <vector>

#include "graph/onnx/builder/expr.h"

// What is known of a small tensor's elements at import, beyond `ir::Builder::contents`.
namespace plait::onnx {

std::optional<std::vector<double>> constant_reals(Expr x);

/// An exact quotient. The denominator is positive.
struct Fraction {
  Dim numerator;
  std::int64_t denominator = 1;

  /// Rounds towards 0, as a cast does.
  Dim truncated() const;
};

/// The elements of a tensor that is simple arithmetic on sizes, even in floating point: exporters
/// write `int(size * 0.5)` and `arange(size, dtype=float)` that way.
std::optional<std::vector<Fraction>> fractions_of(Expr x);

}  // namespace plait::onnx
