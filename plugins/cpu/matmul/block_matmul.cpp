// Matmuls in integers by weights that are quantised in blocks.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/fault.h"
#include "kernels/cpu/gemm/block_gemm.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/low_precision.h"
#include "plugins/cpu/matmul/per_block.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Rounds rows, and multiplies them by one or more matrices, each with an output of its own.
class BlockLinearKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
  };

  BlockLinearKernel(std::vector<BlockLayout> layouts, std::vector<Projection> projections)
      : layouts_(std::move(layouts)), projections_(std::move(projections)) {
    for (const Projection& projection : projections_) panels_ += panel_count(projection.columns);
  }

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = volume(shapes.inputs[0].first(shapes.inputs[0].size() - 1));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const Blocks blocks = layouts_[0].blocks;
    const ThreadScratch scratch(workspace,
                                std::min(params.rows, kPassRows) * rounded_row_floats(blocks));
    // Tasks that share rows each round them, which takes less time than waiting for each other.
    split_gemm(workspace.threads(), params.rows, panels_, blocks.size_k / 2,
               [&](Range rows, Range panels, int thread) {
                 const std::int64_t passes = ceil_div(rows.size(), kPassRows);
                 for (std::int64_t pass = 0; pass < passes; ++pass)
                   multiply(io, rows.part(pass, passes), panels, scratch[thread]);
               });
  }

 private:
  static constexpr std::int64_t kPassRows = 128;

  void multiply(const sdk::Bindings& io, Range rows, Range panels, float* rounded) const {
    const Blocks blocks = layouts_[0].blocks;
    const float* left = io.input<float>(0) + rows.begin * blocks.size_k;
    round_rows(blocks, left, rows.size(), rounded);
    for_each_projection(projections_, panels, [&](std::size_t i, Range own) {
      const auto& [weights, columns, epilogue] = projections_[i];
      block_gemm({.left = left,
                  .rounded = rounded,
                  .right = reinterpret_cast<const std::byte*>(weights.get()),
                  .layout = layouts_[i],
                  .output = io.output<float>(i) + rows.begin * columns,
                  .epilogue = advanced(epilogue.bind(io), rows.begin * columns)},
                 rows.size(), own);
    });
  }

  std::vector<BlockLayout> layouts_;
  std::vector<Projection> projections_;
  std::int64_t panels_ = 0;
};

Blocks blocks_of(const ir::Graph& graph, const ir::Node& node) {
  return {graph.shape(node.inputs[0]).back().constant(),
          graph.extents(node.inputs[1])[2] * 8 / node.attrs.integer("bits")};
}

std::pair<BlockLayout, Weights> take_blocks(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  BlockMatrix matrix{blocks_of(graph, node), graph.extents(node.inputs[1])[0],
                     static_cast<int>(node.attrs.integer("bits"))};
  std::vector<float> scales;
  std::vector<std::uint8_t> zeros;
  // A model that comes from the cache has none of these.
  const auto source = [&]() -> const BlockMatrix& {
    if (matrix.fields != nullptr) return matrix;
    const std::int64_t count = matrix.columns * matrix.blocks.count();
    scales = per_block<float>(graph.values[node.inputs[2]], ir::DType::f32, count);
    zeros = per_block<std::uint8_t>(graph.values[node.inputs[3]], ir::DType::u8, count);
    matrix.fields = reinterpret_cast<const std::uint8_t*>(graph.values[node.inputs[1]].data.get());
    matrix.scales = scales.data();
    matrix.zeros = zeros.data();
    return matrix;
  };
  const BlockLayout layout{matrix.blocks, matrix.columns, matrix.bits,
                           compilation.decide([&] { return has_half_scales(source()); }),
                           compilation.decide([&] { return is_symmetric(source()); })};
  const Weights packed = compilation.pack(packed_block_bytes(layout) / 4, [&](float* to) {
    pack_blocks(layout, source(), reinterpret_cast<std::byte*>(to));
  });
  for (const ir::ValueId id : std::span(node.inputs).subspan(1, 3))
    compilation.lowering.take_constant(id);
  return {layout, packed};
}

void add_step(Compilation& compilation, std::span<const FusedGemm> gemms) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& first = *gemms[0].node;
  sdk::StepSpec spec = gemm_spec(graph, first, "", graph.type(first.output).rank() - 1);
  std::vector<BlockLayout> layouts;
  std::vector<Projection> projections;
  for (const FusedGemm& fused : gemms) {
    const auto [layout, packed] = take_blocks(compilation, *fused.node);
    spec.kernel += base::str(layouts.empty() ? "" : ", ", layout.bits, "-bit integer linear");
    layouts.push_back(layout);
    projections.push_back({packed, layout.columns, FusedEpilogue(graph, fused, spec)});
  }
  spec.in_place = residual_input(compilation, gemms[0], spec);
  compilation.lowering.add(std::move(spec),
                           BlockLinearKernel(std::move(layouts), std::move(projections)));
}

}  // namespace

bool multiplies_blocks(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != ir::Op::packed_matmul || !node.attrs.flag("int8") ||
      node.attrs.integer("bits") == 2 || graph.type(node.inputs[3]).dtype != ir::DType::u8)
    return false;
  const Blocks blocks = blocks_of(graph, node);
  return blocks.size % 8 == 0 && blocks.size <= kLargestBlock &&
         blocks.count() == graph.extents(node.inputs[1])[1];
}

void add_block_linear(Compilation& compilation, std::span<const FusedGemm> gemms) {
  std::map<std::int64_t, std::vector<FusedGemm>> by_size;
  for (const FusedGemm& fused : gemms)
    by_size[blocks_of(compilation.graph(), *fused.node).size].push_back(fused);
  for (const auto& [size, some] : by_size) add_step(compilation, some);
}

}  // namespace plait::cpu
