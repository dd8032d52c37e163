// The three operators for ensembles of decision trees, and the two ways in which they list them.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/ml/ensemble.h"
#include "graph/onnx/ops/ml/scores.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using ir::Split;
using Reals = std::vector<double>;

/// In the order of TreeEnsemble's numbers.
constexpr auto kModes = std::to_array<std::pair<std::string_view, std::int32_t>>({
    {"BRANCH_LEQ", Split::kLess | Split::kEqual},
    {"BRANCH_LT", Split::kLess},
    {"BRANCH_GTE", Split::kGreater | Split::kEqual},
    {"BRANCH_GT", Split::kGreater},
    {"BRANCH_EQ", Split::kEqual},
    {"BRANCH_NEQ", Split::kLess | Split::kGreater | Split::kNan},
    {"BRANCH_MEMBER", Split::kEqual},
});
constexpr std::size_t kMember = 6;

/// Numbered as TreeEnsemble's `aggregate_function`.
constexpr auto kAggregates = std::to_array<std::string_view>({"AVERAGE", "SUM", "MIN", "MAX"});

Reals tensor_reals(Operation& op, std::string_view name) {
  const ir::Value value = op.builder().graph().values[op.tensor(name).id()];
  if (value.type.dtype == DType::string) reject("'", name, "' must hold numbers");
  Reals values(ir::product(value.type.shape).constant());
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = ir::load_real(value.type.dtype, value.data.get(), i);
  return values;
}

/// A list that may also be a tensor, or missing.
Reals reals_of(Operation& op, const std::string& name) {
  if (op.has(name + "_as_tensor")) return tensor_reals(op, name + "_as_tensor");
  return op.has(name) ? op.reals(name) : Reals();
}

template <class List>
List of_length(List list, std::size_t length, std::string_view name) {
  if (list.size() != length)
    reject("'", name, "' has ", list.size(), " entries, and must have ", length);
  return list;
}

Integers integers_of(Operation& op, std::string_view name, std::size_t length) {
  return of_length(op.integers(name, Integers()), length, name);
}

/// One for each of the modes. Their children are as the file numbers them.
std::vector<Ensemble::Branch> branches_of(Operation& op, const Reals& modes,
                                          const Reals& thresholds) {
  const std::size_t count = modes.size();
  op.ignore("nodes_hitrates");
  op.ignore("nodes_hitrates_as_tensor");
  if (thresholds.size() != count)
    reject("it has ", thresholds.size(), " thresholds for ", count, " nodes");
  const Integers features = integers_of(op, "nodes_featureids", count);
  const Integers yes = integers_of(op, "nodes_truenodeids", count);
  const Integers no = integers_of(op, "nodes_falsenodeids", count);
  Integers takes_nan = op.integers("nodes_missing_value_tracks_true", Integers());
  takes_nan.resize(count);
  std::vector<Ensemble::Branch> branches;
  for (std::size_t i = 0; i < count; ++i) {
    if (!(modes[i] >= 0 && modes[i] < kModes.size())) reject("a node has the mode ", modes[i]);
    const std::int32_t outcomes = kModes[static_cast<std::size_t>(modes[i])].second;
    branches.push_back({features[i], outcomes | (takes_nan[i] != 0 ? Split::kNan : 0),
                        thresholds[i], yes[i], no[i]});
  }
  return branches;
}

/// Where nodes have an id in their tree. `role` starts the names of the leaves' attributes.
Ensemble listed_by_id(Operation& op, const std::string& role) {
  const Names names = op.texts("nodes_modes");
  const Integers trees = integers_of(op, "nodes_treeids", names.size());
  const Integers ids = integers_of(op, "nodes_nodeids", names.size());
  Ensemble ensemble;
  Reals modes;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> places;
  std::set<std::int64_t> seen;
  for (std::int64_t i = 0; i < std::ssize(names); ++i) {
    const bool is_leaf = names[i] == "LEAF";
    const auto* mode = std::ranges::find(kModes, names[i], [](const auto& m) { return m.first; });
    if (mode == kModes.end() && !is_leaf) reject("a node has the mode '", names[i], "'");
    modes.push_back(is_leaf ? 0 : static_cast<double>(mode - kModes.begin()));
    const std::int64_t place = is_leaf ? ~std::ssize(ensemble.leaves) : i;
    if (is_leaf) ensemble.leaves.emplace_back();
    if (!places.try_emplace({trees[i], ids[i]}, place).second)
      reject("tree ", trees[i], " has node ", ids[i], " twice");
    if (seen.insert(trees[i]).second) ensemble.roots.push_back(place);
  }
  const auto place_of = [&](std::int64_t tree, std::int64_t id) {
    const auto found = places.find({tree, id});
    if (found == places.end()) reject("tree ", tree, " has no node ", id);
    return found->second;
  };
  ensemble.branches = branches_of(op, modes, reals_of(op, "nodes_values"));
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == "LEAF") continue;
    for (std::int64_t* child : {&ensemble.branches[i].yes, &ensemble.branches[i].no})
      *child = place_of(trees[i], *child);
  }
  const Reals weights = reals_of(op, role + "_weights");
  const Integers leaf_trees = integers_of(op, role + "_treeids", weights.size());
  const Integers leaf_ids = integers_of(op, role + "_nodeids", weights.size());
  const Integers columns = integers_of(op, role + "_ids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    // Old converters give weights to branches too.
    if (const std::int64_t place = place_of(leaf_trees[i], leaf_ids[i]); place < 0)
      ensemble.leaves[~place].emplace_back(columns[i], weights[i]);
  }
  return ensemble;
}

/// Makes each test of membership a chain of tests of equality.
void chain_members(Operation& op, const Reals& modes, std::vector<Ensemble::Branch>& branches) {
  const Reals members =
      op.has("membership_values") ? tensor_reals(op, "membership_values") : Reals();
  auto next = members.begin();
  for (std::size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] != kMember) continue;
    const auto end = std::find_if(next, members.end(), [](double x) { return std::isnan(x); });
    if (end == members.end()) reject("'membership_values' has too few sets");
    branches[i].threshold = *next;
    for (auto member = next + 1; member < end; ++member) {
      Ensemble::Branch further = branches[i];
      further.threshold = *member;
      branches[i].no = std::ssize(branches);
      branches.push_back(further);
    }
    next = end + 1;
  }
}

Ensemble listed_by_position(Operation& op) {
  const Reals modes = tensor_reals(op, "nodes_modes");
  Ensemble ensemble{op.integers("tree_roots"),
                    branches_of(op, modes, tensor_reals(op, "nodes_splits"))};
  const Reals weights = tensor_reals(op, "leaf_weights");
  const Integers columns = integers_of(op, "leaf_targetids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    ensemble.leaves.push_back({{columns[i], weights[i]}});
  const auto place_of = [&](std::int64_t id, bool is_leaf) {
    if (id < 0 || id >= (is_leaf ? std::ssize(weights) : std::ssize(modes)))
      reject("there is no ", is_leaf ? "leaf " : "node ", id);
    return is_leaf ? ~id : id;
  };
  const Integers yes_ends = integers_of(op, "nodes_trueleafs", modes.size());
  const Integers no_ends = integers_of(op, "nodes_falseleafs", modes.size());
  for (std::size_t i = 0; i < modes.size(); ++i) {
    Ensemble::Branch& branch = ensemble.branches[i];
    branch.yes = place_of(branch.yes, yes_ends[i] != 0);
    branch.no = place_of(branch.no, no_ends[i] != 0);
  }
  for (const std::int64_t root : ensemble.roots) place_of(root, false);
  chain_members(op, modes, ensemble.branches);
  return ensemble;
}

Expr aggregated(Operation& op, const Ensemble& ensemble, std::int64_t width, std::string_view how) {
  const Expr x = feature_rows(op, op.input(0).dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Expr y = ensemble_scores(ensemble, x, width,
                                 how == "MIN"   ? "min"
                                 : how == "MAX" ? "max"
                                                : "add");
  return how == "AVERAGE" ? y / static_cast<double>(ensemble.roots.size()) : y;
}

Expr plus_base(Expr scores, Reals base) {
  if (base.empty()) return scores;
  if (std::ssize(base) > scores.size(1).constant()) reject("it has too many base values");
  base.resize(scores.size(1).constant());
  return scores + real_list(scores.builder(), base, scores.dtype());
}

Expr regressor(Operation& op) {
  const Expr scores = aggregated(op, listed_by_id(op, "target"), op.integer("n_targets", 1),
                                 op.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  return cast(regressed(plus_base(scores, reals_of(op, "base_values")), transform_of(op)),
              DType::f32);
}

Expr classifier(Operation& op) {
  const Ensemble ensemble = listed_by_id(op, "class");
  const Expr labels = labels_of(op, "classlabels_int64s", "classlabels_strings");
  const Transform transform = transform_of(op);
  const Reals base = reals_of(op, "base_values");
  const auto all_weights = [&](const auto& test) {
    return std::ranges::all_of(ensemble.leaves,
                               [&](const auto& leaf) { return std::ranges::all_of(leaf, test); });
  };
  const auto all_for = [&](std::int64_t column) {
    return labels.size(0) == 2 &&
           all_weights([&](const auto& entry) { return entry.first == column; });
  };
  const bool is_probability = transform != Transform::logistic &&
                              all_weights([](const auto& entry) { return entry.second >= 0; });
  const auto by_threshold = [&](Expr score) {
    return either_label(labels, less(score.scalar(is_probability ? 0.5 : 0), score));
  };
  // Converters give two classes one score, which is the second's, in whichever column it stands.
  const bool has_one_column = all_for(0) && base.size() < 2;
  const Expr scores = plus_base(
      aggregated(op, ensemble, has_one_column ? 1 : labels.size(0).constant(), "SUM"), base);
  if (has_one_column) {
    op.set_output(1, cast(both_classes(scores, transform, is_probability), DType::f32));
    return by_threshold(scores);
  }
  op.set_output(1, cast(transformed(scores, transform), DType::f32));
  for (const std::int64_t column : {0, 1}) {
    if (all_for(column))
      return by_threshold(gather(scores, integer_list(op.builder(), {column}), 1));
  }
  return best_label(labels, scores);
}

Expr tree_ensemble(Operation& op) {
  const auto numbered = [&](std::string_view name, std::int64_t usual, std::int64_t count) {
    const std::int64_t number = op.integer(name, usual);
    if (number < 0 || number >= count) reject("'", name, "' is out of range");
    return number;
  };
  const Expr scores =
      aggregated(op, listed_by_position(op), op.integer("n_targets", 1),
                 kAggregates[numbered("aggregate_function", 1, kAggregates.size())]);
  return cast(regressed(scores, static_cast<Transform>(numbered("post_transform", 0, 5))),
              op.input(0).dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ai.onnx.ml.TreeEnsemble", tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", classifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", regressor},
});

}  // namespace

Family ml_tree_operators() { return kOperators; }

}  // namespace plait::onnx
