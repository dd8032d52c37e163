#pragma once

#include <string_view>

#include "graph/onnx/builder/expr.h"

// Moving elements by index, for the families that compute their own indices.
namespace plait::onnx {

/// As `checked_indices`, where none may count from the end.
Expr checked_positions(Expr positions, const Dim& size);

/// The IR's `scatter`, for positions of any shape, with which the shape of the updates begins.
Expr scatter_rows(Expr x, Expr positions, Expr updates, std::string_view combine);

}  // namespace plait::onnx
