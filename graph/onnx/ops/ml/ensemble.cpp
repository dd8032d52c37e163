#include "graph/onnx/ops/ml/ensemble.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/onnx/ops/formulas.h"

namespace plait::onnx {
namespace {

using ir::Split;

constexpr std::int64_t kMostIndices = std::numeric_limits<std::int32_t>::max();

/// The branches that the roots lead to, each after all its parents, and a tree's near each other.
Integers parents_first(const Ensemble& ensemble) {
  enum class Mark : std::uint8_t { waiting, on_path, placed };
  std::vector<Mark> marks(ensemble.branches.size());
  Integers path;
  const auto enters = [&](std::int64_t child) {
    if (child >= std::ssize(marks) || ~child >= std::ssize(ensemble.leaves))
      reject("a tree leads to a node that does not exist");
    if (child < 0 || marks[child] == Mark::placed) return false;
    if (marks[child] == Mark::on_path) reject("a tree has a cycle");
    marks[child] = Mark::on_path;
    path.push_back(child);
    return true;
  };
  Integers order;
  for (auto root = ensemble.roots.rbegin(); root != ensemble.roots.rend(); ++root) {
    for (enters(*root); !path.empty();) {
      const Ensemble::Branch& branch = ensemble.branches[path.back()];
      if (enters(branch.no) || enters(branch.yes)) continue;
      marks[path.back()] = Mark::placed;
      order.push_back(path.back());
      path.pop_back();
    }
  }
  std::ranges::reverse(order);
  return order;
}

/// The same test for features of that type, with a threshold that they can equal.
Ensemble::Branch rounded(Ensemble::Branch branch, DType dtype) {
  const auto passes = [&](std::int32_t outcome) { return (branch.outcomes & outcome) != 0; };
  if (std::isnan(branch.threshold)) {
    const bool differs = passes(Split::kLess) && passes(Split::kGreater);
    branch.outcomes = (branch.outcomes & Split::kNan) | (differs ? Split::kNumbers : 0);
    branch.threshold = 0;
  }
  const double nearest = static_cast<float>(branch.threshold);
  if (dtype == DType::f64 || nearest == branch.threshold) return branch;
  const bool is_yes = passes(nearest < branch.threshold ? Split::kLess : Split::kGreater);
  branch.outcomes = (branch.outcomes & ~Split::kEqual) | (is_yes ? Split::kEqual : 0);
  branch.threshold = nearest;
  return branch;
}

/// The column of each tree and each leaf, if every tree has only one, as in boosting. Else nothing.
struct OwnColumns {
  static constexpr std::int64_t kNone = -1;

  OwnColumns(const Ensemble& ensemble, const Integers& order) {
    Integers of_branches(ensemble.branches.size(), kNone);
    const auto merged = [&](std::int64_t a, std::int64_t b) {
      exist = exist && (a == b || a == kNone || b == kNone);
      return std::max(a, b);
    };
    const auto of = [&](std::int64_t child) {
      if (child >= 0) return of_branches[child];
      std::int64_t column = kNone;
      for (const auto& entry : ensemble.leaves[~child]) column = merged(column, entry.first);
      return column;
    };
    for (auto at = order.rbegin(); at != order.rend(); ++at)
      of_branches[*at] = merged(of(ensemble.branches[*at].yes), of(ensemble.branches[*at].no));
    for (const std::int64_t root : ensemble.roots) by_tree.push_back(std::max(of(root), {}));
  }

  bool exist = true;
  Integers by_tree;
};

Expr leaf_table(const Ensemble& ensemble, Expr like, std::int64_t width, std::string_view combine) {
  const Shape shape{std::ssize(ensemble.leaves), width};
  const std::int64_t count = ir::product(shape).constant();
  const auto data = base::allocate(ir::byte_count(like.dtype(), std::array{count}));
  for (std::int64_t i = 0; i < count; ++i)
    ir::store_real(like.dtype(), data.get(), i, ir::first_score(combine));
  for (std::int64_t leaf = 0; leaf < std::ssize(ensemble.leaves); ++leaf) {
    for (const auto& [column, weight] : ensemble.leaves[leaf]) {
      const std::int64_t at = leaf * width + (width > 1 ? column : 0);
      const double before = ir::load_real(like.dtype(), data.get(), at);
      ir::store_real(like.dtype(), data.get(), at,
                     combine == "add"   ? before + weight
                     : combine == "min" ? std::min(before, weight)
                                        : std::max(before, weight));
    }
  }
  return constant(like.builder(), {{like.dtype(), shape}, data});
}

}  // namespace

Expr ensemble_scores(const Ensemble& ensemble, Expr x, std::int64_t width,
                     std::string_view combine) {
  ir::Builder& builder = x.builder();
  if (width < 1 || width > kMostIndices) reject("its number of targets is out of range");
  if (std::ssize(ensemble.branches) + std::ssize(ensemble.leaves) > kMostIndices)
    refuse("an ensemble of over ", kMostIndices, " nodes");
  for (const Ensemble::Leaf& leaf : ensemble.leaves) {
    for (const auto& [column, weight] : leaf) {
      if (column < 0 || column >= width) reject("a leaf is for target ", column, " of ", width);
    }
  }
  const Integers order = parents_first(ensemble);
  Integers places(ensemble.branches.size());
  for (std::int64_t i = 0; i < std::ssize(order); ++i) places[order[i]] = i;
  const auto placed = [&](std::int64_t child) { return child < 0 ? child : places[child]; };

  Integers splits;
  std::vector<double> thresholds;
  std::int64_t features = 0;
  for (const std::int64_t index : order) {
    const auto [feature, outcomes, threshold, yes, no] =
        rounded(ensemble.branches[index], x.dtype());
    if (feature < 0 || feature >= kMostIndices) reject("a tree reads feature ", feature);
    features = std::max(features, feature + 1);
    splits.insert(splits.end(), {feature, outcomes, placed(yes), placed(no)});
    thresholds.push_back(threshold);
  }
  builder.require(need::at_least("the number of its input's features", x.size(1), features));

  const OwnColumns columns(ensemble, order);
  Integers trees;
  for (std::size_t i = 0; i < ensemble.roots.size(); ++i)
    trees.insert(trees.end(), {placed(ensemble.roots[i]), columns.exist ? columns.by_tree[i] : 0});
  const Expr y =
      make(Op::forest,
           {x, reshape(integer_list(builder, trees, DType::i32), {std::ssize(ensemble.roots), 2}),
            reshape(integer_list(builder, splits, DType::i32), {std::ssize(order), 4}),
            real_list(builder, thresholds, x.dtype()),
            leaf_table(ensemble, x, columns.exist ? 1 : width, combine)},
           {{"width", width}, {"combine", combine}});
  if (combine == "add") return y;
  return select(equal(y, y.scalar(ir::first_score(combine))), y.scalar(0), y);
}

}  // namespace plait::onnx
