// Bounds on the elements of a value, for proofs about every request.
#pragma once

#include <limits>
#include <span>

#include "graph/ir/graph.h"

namespace plait::ir {

/// By default nothing is known: an element may even be NaN.
struct Interval {
  static Interval of_type(DType dtype);
  static Interval of_constant(const Graph& graph, ValueId id);
  static Interval up_to(double size) { return {-size, size}; }

  bool is_known() const { return lowest <= highest; }
  bool is_within(double least, double most) const { return lowest >= least && highest <= most; }
  /// The largest absolute value, or NaN.
  double size() const;

  double lowest = std::numeric_limits<double>::quiet_NaN();
  double highest = std::numeric_limits<double>::quiet_NaN();
  /// Whether all elements are whole numbers.
  bool is_whole = false;
};

Interval hull(const Interval& a, const Interval& b);

/// What results in that interval become in a type: reals overflow, and integers wrap.
Interval stored_as(DType dtype, Interval x);

/// The result, of that type, of an element-wise operator.
Interval elementwise_interval(Op op, DType dtype, std::span<const Interval> operands);

}  // namespace plait::ir
