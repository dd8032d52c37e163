#include "graph/onnx/ops/ml/scores.h"

#include <numbers>

#include "graph/onnx/ops/formulas.h"

namespace plait::onnx {
namespace {

/// With Winitzki's formula for the inverse of erf, as ONNX Runtime and onnx's evaluator have it.
Expr probit(Expr p) {
  constexpr double kA = 0.147;
  const Expr x = p * 2 - 1;
  const Expr logarithm = log((1 - x) * (x + 1));
  const Expr middle = logarithm * 0.5 + 2 / (std::numbers::pi * kA);
  const Expr square = sqrt(middle * middle - logarithm / kA) - middle;
  return make(Op::sign, {x}) * sqrt(max(square, x.scalar(0))) * std::numbers::sqrt2;
}

/// Scores of 0 stay 0, and take no share.
Expr softmax_of_others(Expr scores) {
  const Expr powers = select(less_equal(abs(scores), scores.scalar(1e-7)), scores.scalar(0),
                             exp(scores - reduce(Op::reduce_max, scores, {1})));
  return powers / reduce(Op::reduce_sum, powers, {1});
}

}  // namespace

Transform transform_of(Operation& op) {
  const std::initializer_list<std::string_view> names{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO",
                                                      "PROBIT"};
  return static_cast<Transform>(std::ranges::find(names, op.choice("post_transform", names)) -
                                names.begin());
}

Expr transformed(Expr scores, Transform transform) {
  switch (transform) {
    case Transform::softmax: return make(Op::softmax, {scores}, {{"axis", 1}});
    case Transform::logistic: return make(Op::sigmoid, {scores});
    case Transform::softmax_zero: return softmax_of_others(scores);
    case Transform::probit: return probit(scores);
    default: return scores;
  }
}

Expr regressed(Expr scores, Transform transform) {
  return scores.size(1) == 1 && transform != Transform::probit ? scores
                                                               : transformed(scores, transform);
}

Expr both_classes(Expr score, Transform transform, bool is_probability) {
  const bool complements =
      transform == Transform::probit || (is_probability && transform != Transform::logistic);
  const Expr signs = real_list(score.builder(), {-1, 1}, score.dtype());
  const Expr both = complements ? concat({1 - score, score}, 1) : score * signs;
  const bool applies = transform == Transform::logistic || transform == Transform::probit;
  return applies ? transformed(both, transform) : both;
}

Expr feature_rows(Operation& op, DType dtype) {
  const Expr x = op.input(0);
  if (x.rank() < 1 || x.rank() > 2) reject("its input must have 1 or 2 axes");
  if (x.dtype() == DType::string) reject("its input must hold numbers");
  return reshape(cast(x, dtype), {x.rank() == 1 ? 1 : x.size(0), x.size(-1)});
}

Expr labels_of(Operation& op, std::string_view integers, std::string_view strings) {
  const Names names = op.has(strings) ? op.texts(strings) : Names();
  const Integers numbers = op.integers(integers, Integers());
  if (names.empty() == numbers.empty())
    reject("it needs either '", integers, "' or '", strings, "'");
  return names.empty() ? integer_list(op.builder(), numbers) : op.strings(names);
}

Expr best_label(Expr labels, Expr scores) {
  return gather(labels, without_axes(make(Op::arg_max, {scores}, {{"axis", 1}}), {1}), 0);
}

Expr either_label(Expr labels, Expr is_second) {
  const auto label = [&](int index) { return reshape(slice_axis(labels, 0, index, 1), {}); };
  return without_axes(select(is_second, label(1), label(0)), {1});
}

Expr weight_columns(Operation& op, std::string_view name, std::int64_t rows) {
  const std::vector<double> values = op.reals(name);
  if (rows < 1 || std::ssize(values) % rows != 0)
    reject("'", name, "' has ", values.size(), " entries, which do not make ", rows, " rows");
  return swap_last_axes(
      reshape(real_list(op.builder(), values), {rows, std::ssize(values) / rows}));
}

}  // namespace plait::onnx
