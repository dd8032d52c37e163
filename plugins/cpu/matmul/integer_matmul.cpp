// Matmuls of 8-bit rows and weights, and the choice of the rows' qparams.
#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/gemm/integer_gemm.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/low_precision.h"
#include "plugins/cpu/matmul/integer_weights.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Quantises rows, and multiplies them by one or more matrices, each with an output of its own.
class IntegerLinearKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t qparams_stride = 0;
  };

  IntegerLinearKernel(IntegerForm form, std::int64_t size_k, std::vector<Projection> projections)
      : form_(form), size_k_(size_k), projections_(std::move(projections)) {
    for (const Projection& projection : projections_) panels_ += panel_count(projection.columns);
  }

  void update(Params& params, const sdk::Shapes& shapes) const {
    params = {volume(shapes.inputs[0].first(shapes.inputs[0].size() - 1)),
              shapes.inputs[1].size() > 1 ? 2 : 0};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const ThreadScratch scratch(
        workspace, std::min(params.rows, kPassRows) * quantized_row_bytes(form_, size_k_) / 4);
    // Tasks that share rows each quantise them, which takes less time than waiting for each other.
    split_gemm(workspace.threads(), params.rows, panels_, size_k_ / 2,
               [&](Range rows, Range panels, int thread) {
                 const std::int64_t passes = ceil_div(rows.size(), kPassRows);
                 for (std::int64_t pass = 0; pass < passes; ++pass) {
                   multiply(params, io, rows.part(pass, passes), panels,
                            reinterpret_cast<std::byte*>(scratch[thread]));
                 }
               });
  }

 private:
  static constexpr std::int64_t kPassRows = 96;

  void multiply(const Params& params, const sdk::Bindings& io, Range rows, Range panels,
                std::byte* quantized) const {
    quantize_rows(form_,
                  {io.input<float>(0) + rows.begin * size_k_, size_k_,
                   io.input<float>(1) + rows.begin * params.qparams_stride, params.qparams_stride},
                  quantized, {0, rows.size()});
    for_each_projection(projections_, panels, [&](std::size_t i, Range own) {
      const auto& [weights, columns, epilogue] = projections_[i];
      integer_gemm(form_,
                   {.left = quantized,
                    .right = reinterpret_cast<const std::byte*>(weights.get()),
                    .size_k = size_k_,
                    .columns = columns,
                    .output = io.output<float>(i) + rows.begin * columns,
                    .epilogue = advanced(epilogue.bind(io), rows.begin * columns)},
                   {0, rows.size()}, own);
    });
  }

  IntegerForm form_;
  std::int64_t size_k_;
  std::int64_t panels_ = 0;
  std::vector<Projection> projections_;
};

class ChooseQparamsKernel {
 public:
  struct Params {
    std::int64_t elements = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.elements = volume(shapes.inputs[0]);
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t tasks = task_count(workspace.threads(), params.elements, kElementWork / 8);
    float* found = workspace.scratch<float>(2 * tasks);
    run_tasks(workspace.threads(), tasks, [&](std::int64_t task, int /*thread*/) {
      const Extremes own =
          extremes_of(io.input<float>(0), Range{0, params.elements}.part(task, tasks));
      found[2 * task] = own.lowest;
      found[2 * task + 1] = own.highest;
    });
    const auto [lowest, highest] = extremes_of(found, {0, 2 * tasks});
    const float step = (highest - lowest) / 255;
    float* qparams = io.output<float>();
    qparams[0] = step == 0 ? 1 : step;
    qparams[1] = std::min(std::nearbyint(std::abs(lowest) / qparams[0]), 255.0F);
  }
};

IntegerMatrix matrix_of(const ir::Graph& graph, const ir::Node& node) {
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[2]);
  return integer_matrix(graph, node, extents[0], extents[1]);
}

}  // namespace

void add_integer_linear(Compilation& compilation, std::span<const FusedGemm> gemms) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& first = *gemms[0].node;
  const ir::ValueId qparams = first.inputs[1];
  const std::int64_t size_k = graph.extents(first.inputs[2])[0];
  const bool has_constant_rows = graph.is_constant(qparams) && graph.type(qparams).rank() > 1;
  sdk::StepSpec spec =
      gemm_spec(graph, first, "", has_constant_rows ? 0 : graph.type(first.output).rank() - 1);
  spec.inputs.push_back(qparams);
  const auto takes_quads = [&](const FusedGemm& fused) {
    return fastest_form(matrix_of(graph, *fused.node)) == IntegerForm::quads;
  };
  const IntegerForm form =
      compilation.decide([&] { return std::ranges::all_of(gemms, takes_quads); })
          ? IntegerForm::quads
          : IntegerForm::pairs;
  std::vector<Projection> projections;
  for (const FusedGemm& fused : gemms) {
    const IntegerMatrix matrix = matrix_of(graph, *fused.node);
    const Weights packed = take_integers(compilation, *fused.node, form, matrix);
    spec.kernel += projections.empty() ? "int8 linear" : ", int8 linear";
    projections.push_back({packed, matrix.columns, FusedEpilogue(graph, fused, spec)});
  }
  const std::optional<ir::ValueId> residual = gemms[0].epilogue.residual;
  const auto is_residual = [&](ir::ValueId id) {
    return compilation.lowering.root(id) == compilation.lowering.root(*residual);
  };
  if (residual && !is_residual(first.inputs[0]) && !is_residual(qparams)) {
    spec.in_place = static_cast<int>(spec.inputs.size()) - 1;
  }
  compilation.lowering.add(std::move(spec),
                           IntegerLinearKernel(form, size_k, std::move(projections)));
}

void add_choose_qparams(Compilation& compilation, const ir::Node& node) {
  compilation.lowering.add(spec_of(compilation.graph(), node), ChooseQparamsKernel());
}

}  // namespace plait::cpu
