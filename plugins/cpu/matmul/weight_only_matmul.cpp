// Matmuls of f32 rows and weights of 2 to 16 bits.
#include <algorithm>
#include <utility>
#include <vector>

#include "base/fault.h"
#include "kernels/cpu/gemm/weight_only_gemm.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/low_precision.h"
#include "plugins/cpu/matmul/per_block.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

struct PackedMatrix {
  WeightOnlyLayout layout;
  Weights weights;
};

/// Multiplies rows by one or more matrices, each with an output of its own.
class WeightOnlyLinearKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
  };

  WeightOnlyLinearKernel(std::vector<WeightOnlyLayout> layouts, std::vector<Projection> projections)
      : layouts_(std::move(layouts)), projections_(std::move(projections)) {
    for (const Projection& projection : projections_)
      strips_ += ceil_div(panel_count(projection.columns), strip_panels());
  }

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = volume(shapes.inputs[0].first(shapes.inputs[0].size() - 1));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    std::int64_t floats = 0;
    for (const WeightOnlyLayout& layout : layouts_)
      floats = std::max(floats, weight_only_scratch_floats(layout, params.rows));
    const ThreadScratch scratch(workspace, floats);
    const auto task = [&](Range rows, Range strips, int thread) {
      const auto multiply = [&](std::size_t i, Range own) {
        weight_only_gemm(
            {.left = io.input<float>(0),
             .right = reinterpret_cast<const std::byte*>(projections_[i].weights.get()),
             .layout = layouts_[i],
             .output = io.output<float>(i),
             .epilogue = projections_[i].epilogue.bind(io)},
            rows, own, scratch[thread]);
      };
      for_each_projection(projections_, strips, multiply, strip_panels());
    };
    split_gemm(workspace.threads(), params.rows, strips_, layouts_[0].size_k * strip_panels(),
               task);
  }

 private:
  std::vector<WeightOnlyLayout> layouts_;
  std::vector<Projection> projections_;
  std::int64_t strips_ = 0;
};

PackedMatrix pack_matrix(Compilation& compilation, const WeightOnlyLayout& layout,
                         const std::function<void(std::byte*)>& fill) {
  return {layout, compilation.pack(packed_weight_only_bytes(layout) / 4, [&](float* packed) {
            fill(reinterpret_cast<std::byte*>(packed));
          })};
}

PackedMatrix pack_reals(Compilation& compilation, ir::ValueId id) {
  const ir::Graph& graph = compilation.graph();
  const std::vector<std::int64_t> extents = graph.extents(id);
  const Encoding encoding = graph.type(id).dtype == ir::DType::f16 ? Encoding::f16 : Encoding::bf16;
  const WeightOnlyLayout layout{encoding, extents[0], extents[1]};
  const ir::Bytes source = compilation.lowering.take_constant(id);
  return pack_matrix(compilation, layout,
                     [&](std::byte* packed) { pack_weight_only(layout, {source.get()}, packed); });
}

PackedMatrix pack_fields(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[1]);
  const std::int64_t bits = node.attrs.integer("bits");
  const bool real_zeros = graph.type(node.inputs[3]).dtype != ir::DType::u8;
  const WeightOnlyLayout layout{.encoding = bits == 2   ? Encoding::u2
                                            : bits == 4 ? Encoding::u4
                                                        : Encoding::u8,
                                .size_k = graph.shape(node.inputs[0]).back().constant(),
                                .columns = extents[0],
                                .blocks = extents[1],
                                .block_words = extents[2] / 4,
                                .real_zeros = real_zeros};
  const std::int64_t count = extents[0] * extents[1];
  const PackedMatrix matrix = pack_matrix(compilation, layout, [&](std::byte* packed) {
    const std::byte* fields = graph.values[node.inputs[1]].data.get();
    const auto scales = per_block<float>(graph.values[node.inputs[2]], ir::DType::f32, count);
    const ir::Value& zeros = graph.values[node.inputs[3]];
    if (real_zeros) {
      pack_weight_only(
          layout, {fields, scales.data(), per_block<float>(zeros, ir::DType::f32, count).data()},
          packed);
    } else {
      pack_weight_only(
          layout,
          {fields, scales.data(), per_block<std::uint8_t>(zeros, ir::DType::u8, count).data()},
          packed);
    }
  });
  for (const ir::ValueId id : std::span(node.inputs).subspan(1, 3))
    compilation.lowering.take_constant(id);
  return matrix;
}

}  // namespace

void add_weight_only_linear(Compilation& compilation, std::span<const FusedGemm> gemms) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& first = *gemms[0].node;
  sdk::StepSpec spec = gemm_spec(graph, first, "", graph.type(first.output).rank() - 1);
  std::vector<WeightOnlyLayout> layouts;
  std::vector<Projection> projections;
  for (const FusedGemm& fused : gemms) {
    const ir::Node& node = *fused.node;
    const bool is_real = node.op == ir::Op::matmul;
    const ir::ValueId id = is_real ? graph.producer(node.inputs[1])->inputs[0] : node.inputs[1];
    const auto [layout, packed] =
        is_real ? pack_reals(compilation, id) : pack_fields(compilation, node);
    if (!layouts.empty()) spec.kernel += ", ";
    spec.kernel += is_real ? base::str(graph.type(id).dtype, "-weight linear")
                           : base::str(node.attrs.integer("bits"), "-bit linear");
    layouts.push_back(layout);
    projections.push_back({packed, layout.columns, FusedEpilogue(graph, fused, spec)});
  }
  spec.in_place = residual_input(compilation, gemms[0], spec);
  compilation.lowering.add(std::move(spec),
                           WeightOnlyLinearKernel(std::move(layouts), std::move(projections)));
}

}  // namespace plait::cpu
