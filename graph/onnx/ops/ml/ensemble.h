#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/ir/forest.h"
#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// Decision trees as a file lists them: in any order, and unchecked. A root or a child is the index
/// of a branch, or else `~index` of a leaf.
struct Ensemble {
  struct Branch {
    std::int64_t feature = 0;
    /// As in `ir::Split`.
    std::int32_t outcomes = 0;
    double threshold = 0;
    std::int64_t yes = 0;
    std::int64_t no = 0;
  };
  /// Columns, each with a weight.
  using Leaf = std::vector<std::pair<std::int64_t, double>>;

  Integers roots;
  std::vector<Branch> branches;
  std::vector<Leaf> leaves;
};

/// [rows, width], for `x` of f32 or f64. `combine` is as in the IR's `forest`, but a column that no
/// leaf has is 0. Throws on a cycle, and on an index that is out of range.
Expr ensemble_scores(const Ensemble& ensemble, Expr x, std::int64_t width,
                     std::string_view combine);

}  // namespace plait::onnx
