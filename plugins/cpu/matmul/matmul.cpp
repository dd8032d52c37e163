// Matmuls.
#include <algorithm>
#include <utility>

#include "kernels/cpu/gemm/bf16_gemm.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Multiplies rows by one or more constant matrices, each with an output of its own.
class LinearKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
  };

  LinearKernel(std::int64_t size_k, std::vector<Projection> projections, bool short_sums, bool bf16)
      : size_k_(size_k),
        short_sums_(short_sums),
        bf16_(bf16),
        projections_(std::move(projections)) {
    for (const Projection& projection : projections_) panels_ += panel_count(projection.columns);
  }

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = volume(shapes.inputs[0].first(shapes.inputs[0].size() - 1));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const ThreadScratch pairs(workspace,
                              bf16_ ? std::min(params.rows, kPassRows) * size_k_ / 2 : 0);
    split_gemm(workspace.threads(), params.rows, panels_, bf16_ ? size_k_ / 2 : size_k_,
               [&](Range all, Range panels, int thread) {
                 const std::int64_t passes = bf16_ ? ceil_div(all.size(), kPassRows) : 1;
                 for (std::int64_t pass = 0; pass < passes; ++pass) {
                   const Range rows = all.part(pass, passes);
                   const float* left = io.input<float>(0) + rows.begin * size_k_;
                   if (bf16_) pair_rows(left, rows.size(), size_k_, pairs[thread]);
                   multiply(io, bf16_ ? pairs[thread] : left, rows, panels);
                 }
               });
  }

 private:
  /// How many rows are rounded to bf16 at a time.
  static constexpr std::int64_t kPassRows = 256;

  /// `left` starts at the first of `rows`.
  void multiply(const sdk::Bindings& io, const float* left, Range rows, Range panels) const {
    const std::int64_t size_k = bf16_ ? size_k_ / 2 : size_k_;
    for_each_projection(projections_, panels, [&](std::size_t i, Range own) {
      const auto& [weights, columns, epilogue] = projections_[i];
      (bf16_ ? bf16_gemm : gemm)({.left = left,
                                  .left_stride = size_k,
                                  .right = weights.get(),
                                  .size_k = size_k,
                                  .columns = columns,
                                  .output = io.output<float>(i) + rows.begin * columns,
                                  .output_stride = columns,
                                  .epilogue = advanced(epilogue.bind(io), rows.begin * columns),
                                  .short_sums = short_sums_},
                                 {0, rows.size()}, own);
    });
  }

  std::int64_t size_k_;
  bool short_sums_;
  bool bf16_;
  std::int64_t panels_ = 0;
  std::vector<Projection> projections_;
};

/// Multiplies stacks of matrices, and packs the right ones as it goes.
class MatmulKernel {
 public:
  struct Params {
    std::int64_t matrices = 0;
    std::int64_t rows = 0;
    std::int64_t size_k = 0;
    std::int64_t columns = 0;
    /// Where each matrix starts.
    StridedLayout left;
    StridedLayout right;
  };

  explicit MatmulKernel(FusedEpilogue epilogue) : epilogue_(std::move(epilogue)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents output = shapes.outputs[0];
    const sdk::Extents stack = output.first(output.size() - 2);
    params = {.matrices = volume(stack),
              .rows = output[stack.size()],
              .size_k = shapes.inputs[0].back(),
              .columns = output.back(),
              .left = layout_of(stack, broadcast_strides(shapes.inputs[0], output.size())),
              .right = layout_of(stack, broadcast_strides(shapes.inputs[1], output.size()))};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const sdk::ThreadPool& threads = workspace.threads();
    const std::int64_t panels = panel_count(params.columns);
    const ThreadScratch scratch(workspace,
                                std::min(panels, kPanelsPerPack) * panel_width() * params.size_k);
    const std::int64_t work = params.rows * params.size_k * params.columns;
    if (params.matrices >= threads.size() && static_cast<double>(work) <= kLongestTask) {
      split(threads, {0, params.matrices}, work, [&](Range matrices, int thread) {
        for (std::int64_t matrix = matrices.begin; matrix < matrices.end; ++matrix) {
          multiply(params, io, matrix, {0, params.rows}, {0, panels}, scratch[thread]);
        }
      });
      return;
    }
    for (std::int64_t matrix = 0; matrix < params.matrices; ++matrix) {
      split_gemm(threads, params.rows, panels, params.size_k,
                 [&](Range rows, Range some, int thread) {
                   multiply(params, io, matrix, rows, some, scratch[thread]);
                 });
    }
  }

 private:
  /// Few enough to be in the cache still when the matmul reads them.
  static constexpr std::int64_t kPanelsPerPack = 4;

  void multiply(const Params& params, const sdk::Bindings& io, std::int64_t matrix, Range rows,
                Range panels, float* packed) const {
    const float* left = io.input<float>(0) + params.left.offset(matrix);
    const float* right = io.input<float>(1) + params.right.offset(matrix);
    for (std::int64_t panel = panels.begin; panel < panels.end; panel += kPanelsPerPack) {
      const Range part{0, std::min(kPanelsPerPack, panels.end - panel)};
      const std::int64_t column = panel * panel_width();
      const std::int64_t columns = std::min(part.end * panel_width(), params.columns - column);
      const std::int64_t offset = matrix * params.rows * params.columns + column;
      const Epilogue epilogue = advanced(epilogue_.bind(io), offset, column);
      if (params.size_k > 0)
        pack({right + column, params.size_k, columns, params.columns}, part, packed);
      gemm({.left = left,
            .left_stride = params.size_k,
            .right = packed,
            .size_k = params.size_k,
            .columns = columns,
            .output = io.output<float>() + offset,
            .output_stride = params.columns,
            .epilogue = epilogue,
            .short_sums = true},
           rows, part);
    }
  }

  FusedEpilogue epilogue_;
};

}  // namespace

Weights packed_matrix(Compilation& compilation, ir::ValueId id) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node* transposition = graph.producer(id);
  Weights& kept = compilation.matrices[id];
  if (kept && transposition != nullptr) return kept;
  const ir::ValueId stored = transposition != nullptr ? transposition->inputs[0] : id;
  const ir::Bytes source = compilation.lowering.take_constant(stored);
  if (kept) return kept;
  const std::vector<std::int64_t> extents = graph.extents(stored);
  const auto* data = reinterpret_cast<const float*>(source.get());
  const MatrixView matrix = transposition != nullptr || extents.size() > 2
                                ? MatrixView{data, extents[1], extents[0], 1, extents[1]}
                                : MatrixView{data, extents[0], extents[1], extents[1], 1};
  const bool bf16 = compilation.in_bf16(matrix.rows);
  kept = compilation.pack(
      packed_size(bf16 ? matrix.rows / 2 : matrix.rows, matrix.columns), [&](float* packed) {
        (bf16 ? pack_pairs : pack)(matrix, {0, panel_count(matrix.columns)}, packed);
      });
  return kept;
}

void add_linear(Compilation& compilation, std::span<const FusedGemm> gemms) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& first = *gemms[0].node;
  const bool is_conv = first.op == ir::Op::conv;
  // As in conv_1d.cpp, but at every length, since a row must not depend on how many there are.
  const bool is_line = is_conv && graph.type(first.output).rank() == 3;
  const std::int64_t size_k = graph.extents(first.inputs[1])[is_conv ? 1 : 0];
  sdk::StepSpec spec = gemm_spec(graph, first, "", graph.type(first.output).rank() - 1);
  std::vector<Projection> projections;
  for (const FusedGemm& fused : gemms) {
    const ir::ValueId id = fused.node->inputs[1];
    const std::int64_t columns = graph.extents(id)[is_conv ? 0 : 1];
    const Weights packed = packed_matrix(compilation, id);
    if (!projections.empty()) spec.kernel += ", ";
    if (compilation.in_bf16(size_k)) spec.kernel += "bf16 ";
    spec.kernel += is_conv ? "pointwise conv" : "linear";
    projections.push_back({packed, columns, FusedEpilogue(graph, fused, spec)});
  }
  // Writing over the residual saves fetching the output's lines.
  const std::optional<ir::ValueId> residual = gemms[0].epilogue.residual;
  if (residual && size_k <= kSinglePassK &&
      compilation.lowering.root(*residual) != compilation.lowering.root(first.inputs[0])) {
    spec.in_place = static_cast<int>(spec.inputs.size()) - 1;
  }
  compilation.lowering.add(std::move(spec), LinearKernel(size_k, std::move(projections), is_line,
                                                         compilation.in_bf16(size_k)));
}

void add_matmul(Compilation& compilation, const FusedGemm& fused) {
  sdk::StepSpec spec = gemm_spec(compilation.graph(), *fused.node, "matmul", 0);
  spec.inputs.push_back(fused.node->inputs[1]);
  const MatmulKernel kernel(FusedEpilogue(compilation.graph(), fused, spec));
  compilation.lowering.add(std::move(spec), kernel);
}

}  // namespace plait::cpu
