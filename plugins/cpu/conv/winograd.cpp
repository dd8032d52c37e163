#include "kernels/cpu/conv/winograd.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/fault.h"
#include "plugins/cpu/conv/grouped_weights.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

class WinogradKernel {
 public:
  using Params = WindowParams;

  WinogradKernel(std::int64_t side, Weights weights, GroupedWeights direct, std::int64_t filters,
                 FusedEpilogue epilogue)
      : side_(side),
        weights_(std::move(weights)),
        direct_(std::move(direct)),
        filters_(filters),
        epilogue_(std::move(epilogue)) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const sdk::ThreadPool& threads = workspace.threads();
    const Winograd conv{side_,
                        params.windows,
                        filters_,
                        weights_.get(),
                        io.input<float>(0),
                        io.output<float>(),
                        epilogue_.bind(io),
                        direct_.packed()};
    const std::int64_t channels = params.windows.channels;
    const Range points{0, winograd_points(side_)};
    const Range tiles{0, params.images * winograd_tiles(side_, params.windows)};
    std::int64_t batches = ceil_div(tiles.size(), kTilesPerBatch);
    const std::int64_t floats =
        winograd_scratch_size(side_, channels, filters_, std::min(tiles.size(), kTilesPerBatch));

    if (batches >= threads.size()) {
      // Each thread takes its batches through all stages, within its own cache.
      batches = round_up(batches, threads.size());
      const ThreadScratch scratch(workspace, floats);
      run_tasks(threads, batches, [&](std::int64_t index, int thread) {
        const Range batch = tiles.part(index, batches);
        winograd_transform_input(conv, batch, batch, scratch[thread]);
        winograd_multiply(conv, batch, points, scratch[thread]);
        winograd_transform_output(conv, batch, batch, scratch[thread]);
      });
      return;
    }

    // With few tiles the weights are the larger part, so each is read by one thread only.
    auto* scratch = workspace.scratch<float>(static_cast<std::size_t>(floats));
    for (std::int64_t index = 0; index < batches; ++index) {
      const Range batch = tiles.part(index, batches);
      split(threads, batch, points.size() * channels * kElementWork,
            [&](Range some, int /*thread*/) {
              winograd_transform_input(conv, batch, some, scratch);
            });
      split(threads, points, batch.size() * channels * filters_,
            [&](Range some, int /*thread*/) { winograd_multiply(conv, batch, some, scratch); });
      split(threads, batch, points.size() * filters_ * kElementWork,
            [&](Range some, int /*thread*/) {
              winograd_transform_output(conv, batch, some, scratch);
            });
    }
  }

 private:
  static constexpr std::int64_t kTilesPerBatch = 54;

  std::int64_t side_;
  Weights weights_;
  GroupedWeights direct_;
  std::int64_t filters_;
  FusedEpilogue epilogue_;
};

bool suits_winograd(const ir::Graph& graph, const ir::Node& node) {
  // With fewer, the transforms cost more than the matmuls that they save.
  constexpr std::int64_t kFewestChannels = 16;
  if (node.op != ir::Op::conv || graph.type(node.output).dtype != ir::DType::f32 ||
      !graph.is_constant(node.inputs[1]) || !node.attrs.flag("channels_last")) {
    return false;
  }
  const std::vector<std::int64_t> weights = graph.extents(node.inputs[1]);
  return weights.size() == 4 && weights[2] == 3 && weights[3] == 3 &&
         std::min(weights[0], weights[1]) >= kFewestChannels && all_are(node, "groups", 1) &&
         all_are(node, "strides", 1) && all_are(node, "dilations", 1);
}

/// A move of one convolution to larger tiles.
struct Upgrade {
  ir::ValueId conv = 0;
  std::int64_t from_side = 0;  ///< 1 stands for the direct method.
  std::int64_t side = 0;
  std::int64_t bytes = 0;
  /// The time saved on one image, for each byte.
  double gain = 0;
};

void list_upgrades(const Compilation& compilation, const ir::Node& node,
                   std::vector<Upgrade>& upgrades) {
  const ir::Graph& graph = compilation.graph();
  // With fewer rows than this, a matmul takes the time of reading its weights.
  constexpr std::int64_t kMemoryBoundRows = 18;
  // For an image of unknown size: networks halve the side as they double the channels.
  constexpr std::int64_t kUsualSideTimesChannels = 3584;
  const std::vector<std::int64_t> weights = graph.extents(node.inputs[1]);
  const auto extent = [&](std::size_t axis) {
    const ir::Dim& dim = graph.shape(node.output)[axis];
    return dim.is_constant() ? dim.constant()
                             : std::max<std::int64_t>(kUsualSideTimesChannels / weights[1], 7);
  };
  const bool in_bf16 = compilation.gemm.type == GemmType::bf16;
  const auto time = [&](std::int64_t side) {
    const double rows = static_cast<double>(ceil_div(extent(1), side)) *
                        static_cast<double>(ceil_div(extent(2), side));
    // The method itself would lose too much in bf16.
    const double speed = side == 1 && in_bf16 ? 2 : 1;
    return static_cast<double>(winograd_points(side)) * std::max<double>(rows, kMemoryBoundRows) /
           speed;
  };
  const std::int64_t point_bytes =
      packed_size(weights[1], weights[0]) * std::int64_t{sizeof(float)};
  std::int64_t from = 1;
  for (const std::int64_t side : {2, 4}) {
    // Small tiles save too little to pay for their transforms against bf16.
    if (time(side) >= time(from) || (side == 2 && in_bf16)) continue;
    if (side == 4 && !compilation.may_round) continue;
    // The direct method's weights stay.
    const std::int64_t points = winograd_points(side) - (from == 1 ? 0 : winograd_points(from));
    upgrades.push_back({node.output, from, side, points * point_bytes,
                        (time(from) - time(side)) / static_cast<double>(points)});
    from = side;
  }
}

/// What the method may add to the weights: a quarter of them, and a fixed allowance.
std::int64_t spare_bytes(const ir::Graph& graph) {
  constexpr std::size_t kAllowance = std::size_t{24} << 20;
  std::size_t bytes = 0;
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.is_constant(id)) bytes += ir::byte_count(graph.type(id).dtype, graph.extents(id));
  }
  return static_cast<std::int64_t>(bytes / 4 + kAllowance);
}

}  // namespace

std::map<ir::ValueId, std::int64_t> choose_winograd_sides(const Compilation& compilation) {
  const ir::Graph& graph = compilation.graph();
  std::vector<Upgrade> upgrades;
  for (const ir::Node& node : graph.nodes) {
    if (suits_winograd(graph, node)) list_upgrades(compilation, node, upgrades);
  }
  std::ranges::stable_sort(upgrades, std::greater<>(), &Upgrade::gain);
  std::map<ir::ValueId, std::int64_t> sides;
  std::int64_t spare = spare_bytes(graph);
  for (const Upgrade& upgrade : upgrades) {
    if (upgrade.bytes > spare || (upgrade.from_side > 1 && !sides.contains(upgrade.conv))) continue;
    spare -= upgrade.bytes;
    sides[upgrade.conv] = upgrade.side;
  }
  return sides;
}

void add_winograd(Compilation& compilation, const FusedGemm& fused, std::int64_t side) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *fused.node;
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[1]);
  const std::int64_t filters = extents[0];
  const std::int64_t channels = extents[1];
  const ir::Bytes source = graph.values[node.inputs[1]].data;
  const Weights packed =
      compilation.pack(winograd_points(side) * packed_size(channels, filters), [&](float* place) {
        pack_winograd_weights(side, reinterpret_cast<const float*>(source.get()), filters, channels,
                              place);
      });
  add_window_step<WinogradKernel>(compilation, fused,
                                  base::str("winograd ", side, "x", side, " conv"), side, packed,
                                  GroupedWeights(compilation, node), filters);
}

}  // namespace plait::cpu
