// What the classifiers and the regressors of ai.onnx.ml share. Scores are [rows, classes].
#pragma once

#include <string_view>

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// Numbered as TreeEnsemble's `post_transform`.
enum class Transform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

/// From the text in `post_transform`.
Transform transform_of(Operation& op);
Expr transformed(Expr scores, Transform transform);
/// The same for a regressor, in which a lone score takes only the probit.
Expr regressed(Expr scores, Transform transform);

/// The scores of two classes, from that of the second. The first is 1 less it if it is a
/// probability, and else its negative.
Expr both_classes(Expr score, Transform transform, bool is_probability);

/// Input 0 as [rows, features] of that type. One axis is one row.
Expr feature_rows(Operation& op, DType dtype = DType::f32);

/// The list in whichever attribute the node has. It is not empty.
Expr labels_of(Operation& op, std::string_view integers, std::string_view strings);
/// [rows]: the label of the first highest score.
Expr best_label(Expr labels, Expr scores);
/// [rows]: the second of two labels where the condition [rows, 1] holds.
Expr either_label(Expr labels, Expr is_second);

/// An attribute that lists a matrix of that many rows, as [columns, rows].
Expr weight_columns(Operation& op, std::string_view name, std::int64_t rows);

}  // namespace plait::onnx
