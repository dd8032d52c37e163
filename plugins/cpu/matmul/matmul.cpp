// Matmuls.
#include <algorithm>
#include <utility>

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

  LinearKernel(const GemmKernel& kernel, std::int64_t size_k, std::vector<Projection> projections,
               bool short_sums)
      : kernel_(kernel),
        size_k_(size_k),
        short_sums_(short_sums),
        projections_(std::move(projections)) {
    for (const Projection& projection : projections_) panels_ += panel_count(projection.columns);
  }

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = volume(shapes.inputs[0].first(shapes.inputs[0].size() - 1));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const bool converts = kernel_.convert_rows != nullptr;
    const std::int64_t packed_k = kernel_.packed_k(size_k_);
    const ThreadScratch converted(workspace,
                                  converts ? std::min(params.rows, kPassRows) * packed_k : 0);
    const std::int64_t floats = panels_ * panel_width() * packed_k;
    const bool may_turn =
        params.rows <= kFewTurningRows && floats >= kLeastTurned && floats <= kMostTurned;
    bool* const turned = may_turn ? &workspace.handles<bool>(this) : nullptr;
    const bool backwards = may_turn && std::exchange(*turned, !*turned);
    split_gemm(workspace.threads(), params.rows, panels_, packed_k,
               [&](Range all, Range panels, int thread) {
                 const std::int64_t passes = converts ? ceil_div(all.size(), kPassRows) : 1;
                 for (std::int64_t pass = 0; pass < passes; ++pass) {
                   const Range rows = all.part(pass, passes);
                   const float* left = io.input<float>(0) + rows.begin * size_k_;
                   if (converts)
                     kernel_.convert_rows(left, rows.size(), size_k_, converted[thread]);
                   if (converts) left = converted[thread];
                   in_turns(panels, backwards, [&](Range part) { multiply(io, left, rows, part); });
                 }
               });
  }

 private:
  /// How many rows are converted at a time.
  static constexpr std::int64_t kPassRows = 256;
  /// Weights of about the size of a core's cache are read `in_turns`.
  static constexpr std::int64_t kLeastTurned = 1 << 16;
  static constexpr std::int64_t kMostTurned = 1 << 20;

  /// `left` starts at the first of `rows`.
  void multiply(const sdk::Bindings& io, const float* left, Range rows, Range panels) const {
    const std::int64_t size_k = kernel_.packed_k(size_k_);
    for_each_projection(projections_, panels, [&](std::size_t i, Range own) {
      const auto& [weights, columns, epilogue] = projections_[i];
      kernel_.multiply({.left = left,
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

  const GemmKernel& kernel_;
  std::int64_t size_k_;
  bool short_sums_;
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
    std::int64_t left_stride = 0;
    std::int64_t right_stride = 0;
    std::int64_t column_stride = 0;
  };

  /// `axes` are those of each operand, as in `ir::Permuted`.
  MatmulKernel(std::array<std::vector<std::int64_t>, 2> axes, FusedEpilogue epilogue)
      : axes_(std::move(axes)), epilogue_(std::move(epilogue)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents output = shapes.outputs[0];
    const sdk::Extents stack = output.first(output.size() - 2);
    const auto strides_of = [&](std::size_t operand) {
      const Strides own = permuted_strides(shapes.inputs[operand], axes_[operand]);
      Strides strides{};
      std::copy_n(own.begin(), axes_[operand].size(),
                  &strides[output.size() - axes_[operand].size()]);
      return strides;
    };
    const Strides left = strides_of(0);
    const Strides right = strides_of(1);
    params = {.matrices = volume(stack),
              .rows = output[stack.size()],
              .size_k = shapes.inputs[0].back(),
              .columns = output.back(),
              .left = layout_of(stack, left),
              .right = layout_of(stack, right),
              .left_stride = left[stack.size()],
              .right_stride = right[stack.size()],
              .column_stride = right[stack.size() + 1]};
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
      pack({right + column * params.column_stride, params.size_k, columns, params.right_stride,
            params.column_stride},
           part, packed);
      gemm({.left = left,
            .left_stride = params.left_stride,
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

  std::array<std::vector<std::int64_t>, 2> axes_;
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
  const GemmKernel& kernel = compilation.gemm_for(matrix.rows);
  kept = compilation.pack(packed_size(kernel.packed_k(matrix.rows), matrix.columns),
                          [&](float* packed) { kernel.pack(matrix, packed); });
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
    spec.kernel += compilation.gemm_for(size_k).prefix;
    spec.kernel += is_conv ? "pointwise conv" : "linear";
    projections.push_back({packed, columns, FusedEpilogue(graph, fused, spec)});
  }
  // Writing over the residual saves fetching the output's lines.
  const std::optional<ir::ValueId> residual = gemms[0].epilogue.residual;
  if (residual && size_k <= kSinglePassK &&
      compilation.lowering.root(*residual) != compilation.lowering.root(first.inputs[0])) {
    spec.in_place = static_cast<int>(spec.inputs.size()) - 1;
  }
  compilation.lowering.add(std::move(spec), LinearKernel(compilation.gemm_for(size_k), size_k,
                                                         std::move(projections), is_line));
}

void add_matmul(Compilation& compilation, const FusedGemm& fused, const ir::Permuted& left,
                const ir::Permuted& right) {
  sdk::StepSpec spec = gemm_spec(compilation.graph(), *fused.node, "matmul", 0);
  spec.inputs = {left.stored, right.stored};
  const MatmulKernel kernel({left.axes, right.axes},
                            FusedEpilogue(compilation.graph(), fused, spec));
  compilation.lowering.add(std::move(spec), kernel);
}

}  // namespace plait::cpu
