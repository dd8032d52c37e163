#pragma once

#include "graph/passes/fusion.h"
#include "graph/passes/pass.h"

namespace plait::ir {

inline bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// Computes in f32 those nodes of f16 or bf16 that are `wanted`, and does not round between them.
/// The graph's own casts to 16 bits still round, and whatever tells neighbouring values apart, such
/// as a comparison, still reads rounded ones. A matmul's constant matrix keeps its type, behind a
/// cast of its own; other constants of such nodes are converted.
void widen_halves(Graph& graph, const NodeFilter& wanted, Evaluator evaluator);

}  // namespace plait::ir
