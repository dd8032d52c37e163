#include "kernels/gpu/lines.h"

#include "kernels/gpu/elements.h"
#include "plugins/gpu/lower/steps.h"

namespace plait::gpu::steps {

using kernels::Lines;

void add_line(Compilation& compilation, const ir::Node& node) {
  const ir::DType dtype = compilation.dtype(node.output);
  const auto axis = static_cast<int>(node.attrs.integer("axis"));
  Draft draft(compilation, node, axis);
  const int program =
      draft.build(node.op == ir::Op::softmax ? kernels::softmax_source(dtype)
                                             : kernels::scan_source(dtype, node.op));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    launches.add(program, {input(0), kOutput},
                 kernels::lines_grid(Lines::along(shapes.inputs[0], axis, axis + 1)));
  });
}

void add_norm(Compilation& compilation, const ir::Node& node) {
  const ir::DType dtype = compilation.dtype(node.output);
  const auto axis = static_cast<int>(node.attrs.integer("axis"));
  const auto operands = static_cast<int>(node.inputs.size());
  const double epsilon = node.attrs.real("epsilon");
  Draft draft(compilation, node, axis);
  const int program = draft.build(kernels::norm_source(dtype, node.op));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const Lines lines = Lines::along(shapes.inputs[0], axis, shapes.inputs[0].size());
    launches.add(
        program,
        {input(0), operands > 1 ? input(1) : Buffer(), operands > 2 ? input(2) : Buffer(), kOutput},
        kernels::norm_grid(lines, dtype, epsilon, operands));
  });
}

// Each run of neighbouring axes takes a pass, from the innermost, and a long one takes several.
void add_reduction(Compilation& compilation, const ir::Node& node) {
  const ir::DType dtype = compilation.dtype(node.output);
  const auto total_bytes = static_cast<std::int64_t>(size_of(kernels::sum_type(dtype)));
  std::vector<std::pair<int, int>> runs;
  for (const std::int64_t axis : node.attrs.integers("axes")) {
    if (runs.empty() || runs.back().second != axis) runs.emplace_back(axis, axis);
    ++runs.back().second;
  }
  if (runs.empty()) runs.emplace_back(0, 0);
  Draft draft(compilation, node, runs[0].first);
  const int program = draft.build(kernels::reduce_source(dtype, node.op));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    kernels::Sizes sizes(shapes.inputs[0].begin(), shapes.inputs[0].end());
    kernels::Pass pass{
        .is_first = true,
        .terms = base::element_count(sizes) / base::element_count(shapes.outputs[0])};
    Buffer earlier;
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
      pass.lines = Lines::along(sizes, run->first, run->second);
      std::fill(sizes.begin() + run->first, sizes.begin() + run->second, 1);
      do {
        const std::int64_t pieces = kernels::pieces_of(pass.lines);
        pass.is_last = pieces == 1 && run + 1 == runs.rend();
        const Buffer later =
            pass.is_last ? Buffer()
                         : launches.scratch(base::element_count(sizes) * pieces * total_bytes);
        launches.add(program, {input(0), earlier, later, kOutput}, kernels::reduce_grid(pass));
        earlier = later;
        pass.is_first = false;
        pass.lines.length = pieces;
      } while (pass.lines.length > 1);
    }
  });
}

void add_top_k(Compilation& compilation, const ir::Node& node) {
  const int axis = compilation.rank(node.inputs[0]) - 2;
  const bool largest = node.attrs.flag("largest");
  Draft draft(compilation, node);
  const int program = draft.build(kernels::top_source(compilation.dtype(node.inputs[0])));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    launches.add(program, {input(0), kOutput},
                 kernels::top_grid(Lines::along(shapes.inputs[0], axis, axis + 1),
                                   shapes.outputs[0].back(), largest));
  });
}

}  // namespace plait::gpu::steps
