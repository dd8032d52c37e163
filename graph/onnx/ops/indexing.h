#pragma once

#include <cstdint>
#include <string_view>

#include "graph/onnx/ops/expr.h"

// Moving elements by index, for the families that compute their own indices.
namespace plait::onnx {

Expr flattened(Expr x);
/// `x` with axis `from` in the place `to`, and the others in their order.
Expr move_axis(Expr x, int from, int to);
Expr times_size(Expr x, const Dim& size);

/// Indices into an axis of `size` elements, as i64 counted from the front. Looking them up checks
/// each against its own axis; in a combined index, a bad one could name another element.
Expr checked_indices(Expr indices, const Dim& size);
/// The same where none may count from the end.
Expr checked_positions(Expr positions, const Dim& size);

/// For x: [..., N] and positions: [..., K], all within 0 to N, the elements [..., K].
Expr along_rows(Expr x, Expr positions);

/// The IR's `scatter`, for positions of any shape, with which the shape of the updates begins.
Expr scatter_rows(Expr x, Expr positions, Expr updates, std::string_view combine);

}  // namespace plait::onnx
