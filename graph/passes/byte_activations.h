#pragma once

#include "graph/ir/graph.h"

namespace plait::ir {

/// For a back end with kernels from bytes to bytes. Wherever the graph rounds an f32 tensor to 8
/// bits with one constant scale, it gets a `quantize` to u8, and a `dequantize` for each reader,
/// for the kernels on both sides to absorb. Maximum pools between the two work on the bytes.
///
/// The scales of those nodes are above 0, and like the zero points are constants of rank 0.
void use_byte_activations(Graph& graph);

}  // namespace plait::ir
