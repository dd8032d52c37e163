#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "graph/onnx/builder/operation.h"

// What the attention operators of all domains share. Tensors are [batch, head, position, size].
namespace plait::onnx {

inline constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// An attribute that holds a number of heads.
std::int64_t head_count(Operation& op, std::string_view name);

/// From and to [batch, position, heads side by side].
Expr split_heads(Expr x, const Dim& heads);
Expr join_heads(Expr x);

/// Gives each query head its own copy of the key or value head that it shares.
Expr repeat_heads(Expr x, const Dim& heads);

/// The factor of the scores: `given`, or else 1 / sqrt(size). If that size is dynamic, `q` is
/// scaled instead.
double score_scale(Expr& q, std::optional<double> given);

/// The IR's `attention`, for keys and values that may have fewer heads than the queries.
/// `selects` is the IR's attribute.
Expr grouped_attention(Expr q, Expr k, Expr v, std::optional<Expr> bias, double scale,
                       bool selects = false);

/// Turns the leading pairs of each head by the angles [batch or 1, position, pairs]. With `whole`,
/// the caller has required that there are no others.
Expr rotated(Expr x, Expr cosines, Expr sines, bool interleaved, bool whole = false);

}  // namespace plait::onnx
