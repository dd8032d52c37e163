// Linear models and support vector machines.
#include <algorithm>
#include <array>
#include <numeric>

#include "graph/onnx/builder/regions.h"
#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/ml/scores.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr list_of(Operation& op, std::string_view name, std::int64_t count) {
  const std::vector<double> values = op.reals(name);
  if (std::ssize(values) != count) reject("'", name, "' must have ", count, " entries");
  return real_list(op.builder(), values);
}

Expr affine(Operation& op, std::int64_t columns) {
  const Expr y = make(Op::matmul, {feature_rows(op), weight_columns(op, "coefficients", columns)});
  return op.has("intercepts") ? y + list_of(op, "intercepts", columns) : y;
}

Expr linear_regressor(Operation& op) {
  return regressed(affine(op, op.integer("targets", 1)), transform_of(op));
}

Expr class_labels(Operation& op) {
  return labels_of(op, "classlabels_ints", "classlabels_strings");
}

Expr linear_classifier(Operation& op) {
  op.ignore("multi_class");
  const Expr labels = class_labels(op);
  const std::int64_t classes = labels.size(0).constant();
  if (classes == 2 && op.has("intercepts") && op.reals("intercepts").size() == 1) {
    const Expr score = affine(op, 1);
    op.set_output(1, both_classes(score, transform_of(op), true));
    return either_label(labels, less(score.scalar(0), score));
  }
  const Expr scores = affine(op, classes);
  op.set_output(1, transformed(scores, transform_of(op)));
  return best_label(labels, scores);
}

/// The kernel function of each row with each of that many support vectors.
Expr similarities(Operation& op, std::int64_t count) {
  const std::string_view kind = op.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> settings(3);
  if (op.has("kernel_params")) settings = op.reals("kernel_params");
  if (settings.size() != 3) reject("'kernel_params' must have 3 entries");
  const Expr vectors = weight_columns(op, "support_vectors", count);
  const Expr x = feature_rows(op);
  if (kind == "RBF") {
    // In f64, since the squares of features that are far from 0 cancel.
    const Expr a = cast(x, DType::f64);
    const Expr b = cast(vectors, DType::f64);
    const Expr squares = reduce(Op::reduce_sum, a * a, {1}) + reduce(Op::reduce_sum, b * b, {0});
    return exp(cast(squares - make(Op::matmul, {a, b}) * 2, DType::f32) * -settings[0]);
  }
  const Expr products = make(Op::matmul, {x, vectors});
  if (kind == "LINEAR") return products;
  const Expr scaled = products * settings[0] + settings[1];
  return kind == "POLY" ? pow(scaled, settings[2]) : tanh(scaled);
}

/// For a machine without support vectors.
Expr linear_machine(Operation& op, std::int64_t columns) {
  for (const auto* name : {"kernel_type", "kernel_params", "support_vectors"}) op.ignore(name);
  const std::vector<double> rho = op.reals("rho");
  if (rho.empty()) reject("'rho' is empty");
  return affine(op, columns) + rho[0];
}

Expr svm_regressor(Operation& op) {
  op.ignore("post_transform");
  const std::int64_t count = op.integer("n_supports", 0);
  const Expr y =
      count == 0
          ? linear_machine(op, 1)
          : make(Op::matmul, {similarities(op, count), weight_columns(op, "coefficients", 1)}) +
                list_of(op, "rho", 1);
  return op.flag("one_class") ? select(less(y.scalar(0), y), y.scalar(1), y.scalar(-1)) : y;
}

/// [rows, pairs]: for each two classes in order, a score that is positive where the first wins.
Expr pair_scores(Operation& op, const Integers& counts) {
  const std::vector<double> coefficients = op.reals("coefficients");
  const auto is_bad = [&](std::int64_t count) {
    return count < 0 || count > std::ssize(coefficients);
  };
  if (std::ranges::any_of(counts, is_bad)) reject("'vectors_per_class' is out of range");
  Integers starts(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
  const std::int64_t classes = std::ssize(counts);
  const Expr all = similarities(op, starts.back());
  const Expr weights = weight_columns(op, "coefficients", classes - 1);
  op.require_axis("'coefficients'", weights, 0, starts.back());
  // What each class's vectors add against each of the other classes.
  std::vector<Expr> shares;
  for (std::int64_t i = 0; i < classes; ++i) {
    shares.push_back(make(Op::matmul, {slice_axis(all, 1, starts[i], counts[i]),
                                       slice_axis(weights, 0, starts[i], counts[i])}));
  }
  const Expr rho = list_of(op, "rho", classes * (classes - 1) / 2);
  std::array<Integers, 2> sides;
  for (std::int64_t i = 0; i < classes; ++i) {
    for (std::int64_t j = i + 1; j < classes; ++j) {
      sides[0].push_back(i * (classes - 1) + j - 1);
      sides[1].push_back(j * (classes - 1) + i);
    }
  }
  const Expr table = concat(shares, 1);
  return gather(table, integer_list(op.builder(), sides[0]), 1) +
         gather(table, integer_list(op.builder(), sides[1]), 1) + rho;
}

/// [rows, classes, classes]: how far each class beats each other one, from how far the first of
/// each pair does.
Expr tournament(Expr wins, std::int64_t classes) {
  const std::int64_t pairs = wins.size(1).constant();
  Integers sources(classes * classes, 2 * pairs);
  std::int64_t pair = 0;
  for (std::int64_t i = 0; i < classes; ++i) {
    for (std::int64_t j = i + 1; j < classes; ++j, ++pair) {
      sources[i * classes + j] = pair;
      sources[j * classes + i] = pairs + pair;
    }
  }
  const Expr table = concat({wins, 1 - wins, broadcast(wins.scalar(0), {wins.size(0), 1})}, 1);
  return gather(table, reshape(integer_list(wins.builder(), sources), {classes, classes}), 1);
}

/// The probabilities of the classes, by the second method of Wu, Lin and Weng (2004). It stops as
/// early as LIBSVM does. An iteration updates one class.
Expr coupled(Operation& op, Expr beats, std::int64_t classes) {
  ir::Builder& builder = op.builder();
  const Expr beaten = swap_last_axes(beats);
  const Expr diagonal = reduce(Op::reduce_sum, beaten * beaten, {2});
  const Expr q =
      select(equal(iota(builder, classes, 1), iota(builder, classes)), diagonal, -(beats * beaten));
  const auto share = 1 / static_cast<double>(classes);
  const auto step = [&](Body& body, const Dim& iteration, std::vector<OnnxValue> carried) {
    const Expr p = std::get<Expr>(carried[0]);
    const Expr qp = reduce(Op::reduce_sum, body.local(q) * swap_last_axes(p), {2});
    const Expr errors = reduce(Op::reduce_sum, p * qp, {1}) - qp;
    const Expr turn =
        size_value(body.builder(), iteration - ir::floor_div(iteration, classes) * classes);
    const Expr is_far =
        less_equal(p.scalar(0.005 * share), reduce(Op::reduce_max, abs(errors), {1}));
    const Expr goes = std::get<Expr>(carried[1]) & (less(turn.scalar(0), turn) | is_far);
    const Expr change = select(goes & equal(iota(body.builder(), classes, 1), turn),
                               errors / body.local(diagonal), p.scalar(0));
    const Expr next = (p + change) / (reduce(Op::reduce_sum, change, {1}) + 1);
    return LoopState{reduce(Op::reduce_max, goes, {0}), {next, goes}};
  };
  const Dim rows = beats.size(0);
  const LoopState start{truth(op.body(), true),
                        {broadcast(beats.scalar(share), {rows, classes, 1}),
                         broadcast(truth(op.body(), true), {rows, 1, 1})}};
  const LoopState end = repeat(op.body(), size_value(builder, 100 * classes), start, step);
  return reshape(std::get<Expr>(end.carried[0]), {rows, classes});
}

Expr svm_classifier(Operation& op) {
  const Expr labels = class_labels(op);
  const std::int64_t classes = labels.size(0).constant();
  const Transform transform = transform_of(op);
  const Integers counts = op.integers("vectors_per_class", Integers());
  if (std::ranges::count(counts, 0) == std::ssize(counts)) {
    const Expr scores = linear_machine(op, classes);
    op.set_output(1, transformed(scores, transform));
    return best_label(labels, scores);
  }
  if (std::ssize(counts) != classes) reject("'vectors_per_class' must have ", classes, " entries");
  const Expr scores = pair_scores(op, counts);
  op.ignore("prob_b");
  if (op.has("prob_a") && !op.reals("prob_a").empty()) {
    const std::int64_t pairs = scores.size(1).constant();
    const Expr odds = scores * list_of(op, "prob_a", pairs) + list_of(op, "prob_b", pairs);
    const Expr wins =
        min(max(make(Op::sigmoid, {-odds}), odds.scalar(1e-7)), odds.scalar(1 - 1e-7));
    op.set_output(1, transformed(coupled(op, tournament(wins, classes), classes), transform));
  } else {
    op.set_output(1, classes == 2 ? both_classes(scores, transform, transform != Transform::none)
                                  : transformed(scores, transform));
  }
  const Expr wins = tournament(cast(less(scores.scalar(0), scores), DType::f32), classes);
  return best_label(labels, without_axes(reduce(Op::reduce_sum, wins, {2}), {2}));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ai.onnx.ml.LinearClassifier", linear_classifier},
    {"ai.onnx.ml.LinearRegressor", linear_regressor},
    {"ai.onnx.ml.SVMClassifier", svm_classifier},
    {"ai.onnx.ml.SVMRegressor", svm_regressor},
});

}  // namespace

Family ml_linear_operators() { return kOperators; }

}  // namespace plait::onnx
