#pragma once

#include "graph/passes/pass.h"

namespace plait::ir {

/// The device-neutral passes below, in order, each unless it is switched off.
void optimise(Graph& graph, const PassEnabled& enabled, Evaluator evaluator);

/// "fold-constants": computes what depends on no input, unless that would take far more memory. It
/// leaves the `transposed_weights` too.
void fold_constants(Graph& graph, Evaluator evaluator);

/// "simplify": drops nodes that change nothing, merges runs of reshapes and of transposes, puts
/// broadcasts after the arithmetic on them, moves zero padding into convolutions, and shortens
/// look-ups.
void simplify(Graph& graph);

/// "merge-duplicates": computes each common subexpression once.
void merge_duplicates(Graph& graph);

/// "recognise-composites": finds gelu, the norms and attention in the forms that exporters write.
void recognise_composites(Graph& graph);

/// "recognise-quantized": turns matmuls by quantised weights into `quantized_matmul` and
/// `packed_matmul`, dequantises a table's rows after the gather, and expands every other `quantize`
/// and `dequantize`. Returns whether the graph had any.
bool recognise_quantized(Graph& graph, Evaluator evaluator);

/// "hoist-invariants": computes before a loop what no iteration changes, and multiplies a sequence
/// by weights for all its steps at once. Returns whether the graph has a loop.
bool hoist_invariants(Graph& graph);

/// "hoist-selection": where only one row of a value is read, as the first token's is in a
/// classifier, computes only that row of the row-wise nodes before it.
void hoist_selection(Graph& graph);

/// "shorten-rotary": writes Transformers' rotary embedding as the importer writes the operator,
/// with the signs in the sines, so that it is one element-wise step.
void shorten_rotary(Graph& graph);

/// "fold-scales": moves a per-channel scale or shift, such as batch normalisation, into the
/// convolution before it. It leaves the arithmetic on the weights to `fold_constants`.
void fold_scales(Graph& graph);

}  // namespace plait::ir
