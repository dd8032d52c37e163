#include "graph/passes/passes.h"

namespace plait::ir {

void optimise(Graph& graph, const PassEnabled& enabled, Evaluator evaluator) {
  const auto tidy = [&] {
    if (enabled("fold-constants")) fold_constants(graph, evaluator);
    if (enabled("simplify")) simplify(graph);
    if (enabled("merge-duplicates")) merge_duplicates(graph);
  };
  // The patterns expect a tidy graph, and leave one to be tidied.
  tidy();
  if (enabled("hoist-invariants") && hoist_invariants(graph)) tidy();
  if (enabled("recognise-quantized") && recognise_quantized(graph, evaluator)) tidy();
  if (enabled("recognise-composites")) recognise_composites(graph);
  if (enabled("shorten-rotary")) shorten_rotary(graph);
  if (enabled("fold-scales")) fold_scales(graph);
  if (enabled("hoist-selection")) hoist_selection(graph);
  tidy();
}

}  // namespace plait::ir
