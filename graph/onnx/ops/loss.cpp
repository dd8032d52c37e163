// Losses of classification.
#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr total(Expr x) { return reshape(reduce(Op::reduce_sum, x, axis_range(0, x.rank())), {}); }

Expr negative_log_likelihood(Operation& op, Expr x) {
  const Dim classes = x.size(1);
  Expr labels = cast(op.input(1), DType::i64);
  if (labels.rank() != x.rank() - 1) reject("its labels must have ", x.rank() - 1, " axes");
  for (int a = 0; a < labels.rank(); ++a)
    op.require_axis("its labels", labels, a, x.size(a == 0 ? 0 : a + 1));
  Expr counted = equal(labels, labels);
  if (op.has("ignore_index")) {
    counted = ~equal(labels, size_value(op.builder(), op.integer("ignore_index")));
  }
  labels = checked_indices(select(counted, labels, labels.scalar(0)), classes);
  const Expr zero = x.scalar(0);
  const Expr weights =
      op.has_input(2) ? gather(reshape(widened(op.input(2)), {classes}), labels, 0) : x.scalar(1);
  const Expr indices = reshape(labels, joined({labels.size(0), 1}, labels.shape_from(1)));
  const Expr picked =
      reshape(make(Op::gather_elements, {x, indices}, {{"axis", 1}}), labels.shape());
  const Expr losses = select(counted, -picked * weights, zero);
  const std::string_view reduction = op.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? total(losses) : total(losses) / total(select(counted, weights, zero));
}

Expr softmax_cross_entropy(Operation& op, Expr scores) {
  const Expr log_probabilities = log_softmax(scores, checked_axis(1, scores.rank()));
  op.set_output(1, cast(log_probabilities, op.input(0).dtype()));
  return negative_log_likelihood(op, log_probabilities);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"NegativeLogLikelihoodLoss", in_wide_type<negative_log_likelihood>},
    {"SoftmaxCrossEntropyLoss", in_wide_type<softmax_cross_entropy>},
});

}  // namespace

Family loss_operators() { return kOperators; }

}  // namespace plait::onnx
