// Chooses the method for a convolution, and has those that run on our own matrix product.
#include <algorithm>
#include <utility>

#include "graph/ir/fault.h"
#include "kernels/cpu/patches.h"
#include "kernels/cpu/winograd.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/split.h"
#include "plugins/cpu/steps.h"
#include "plugins/cpu/windows.h"

namespace plait::cpu {
namespace {

/// Copies the windows of a few pixels into rows, and multiplies those.
class PatchConvKernel {
 public:
  using Params = WindowParams;

  PatchConvKernel(Weights weights, std::int64_t filters, FusedEpilogue epilogue)
      : weights_(std::move(weights)), filters_(filters), epilogue_(epilogue) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t depth = params.windows.patch_size();
    const ThreadScratch scratch(workspace, std::min(kPixelsAtOnce, params.pixels()) * depth);
    split_product(workspace.threads(), params.pixels(), panel_count(filters_), depth,
                  [&](Range all, Range panels, int thread) {
                    const std::int64_t parts = ceil_div(all.size(), kPixelsAtOnce);
                    for (std::int64_t part = 0; part < parts; ++part) {
                      const Range pixels = all.part(part, parts);
                      gather_patches(params.windows, io.input<float>(0), pixels, scratch[thread]);
                      gemm({.left = scratch[thread],
                            .left_stride = depth,
                            .right = weights_.get(),
                            .depth = depth,
                            .columns = filters_,
                            .output = io.output<float>() + pixels.begin * filters_,
                            .output_stride = filters_,
                            .epilogue = advanced(epilogue_.bind(io), pixels.begin * filters_)},
                           {0, pixels.size()}, panels);
                    }
                  });
  }

 private:
  /// Enough to pay for a pass over the weights, and few enough for their rows to stay in the cache.
  static constexpr std::int64_t kPixelsAtOnce = 102;

  Weights weights_;
  std::int64_t filters_;
  FusedEpilogue epilogue_;
};

class WinogradKernel {
 public:
  using Params = WindowParams;

  WinogradKernel(std::int64_t side, Weights weights, std::int64_t filters, FusedEpilogue epilogue)
      : side_(side), weights_(std::move(weights)), filters_(filters), epilogue_(epilogue) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const sdk::ThreadPool& threads = workspace.threads();
    const Winograd conv{side_,
                        params.windows,
                        filters_,
                        weights_.get(),
                        io.input<float>(0),
                        io.output<float>(),
                        epilogue_.bind(io)};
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
  std::int64_t filters_;
  FusedEpilogue epilogue_;
};

bool all_are(const ir::Node& node, std::string_view attribute, std::int64_t value) {
  return std::ranges::all_of(node.attrs.dims(attribute),
                             [&](const ir::Dim& dim) { return dim == value; });
}

/// The side of the Winograd tile that is fastest for one image, or 0 if the direct method is. The
/// choice is final, since the methods round differently and each has its own weights.
std::int64_t winograd_side(const ir::Shape& output, std::int64_t channels, std::int64_t filters) {
  // With fewer, the transforms cost more than the products that they save.
  constexpr std::int64_t kFewestChannels = 16;
  // With fewer rows than this, a product takes the time of reading its weights.
  constexpr std::int64_t kMemoryBoundRows = 18;
  // For an image of unknown size: networks halve the side as they double the channels.
  constexpr std::int64_t kUsualSideTimesChannels = 3584;
  if (std::min(channels, filters) < kFewestChannels) return 0;

  const auto extent = [&](const ir::Dim& dim) {
    return dim.is_constant() ? dim.constant()
                             : std::max<std::int64_t>(kUsualSideTimesChannels / channels, 7);
  };
  const auto time = [&](std::int64_t side, std::int64_t products) {
    const std::int64_t rows = ceil_div(extent(output[1]), side) * ceil_div(extent(output[2]), side);
    return products * std::max(rows, kMemoryBoundRows);
  };
  const std::int64_t side = time(4, winograd_points(4)) < time(2, winograd_points(2)) ? 4 : 2;
  return time(side, winograd_points(side)) < time(1, 9) ? side : 0;
}

/// Packs [filters, channels, taps] as a matrix whose rows are in the order of a patch.
Weights pack_for_patches(WeightStore& store, const float* weights, std::int64_t filters,
                         std::int64_t channels, std::int64_t taps) {
  const std::int64_t depth = taps * channels;
  const std::int64_t width = panel_width();
  const std::shared_ptr<float> packed = store.allocate(packed_size(depth, filters));
  for (std::int64_t first = 0; first < filters; first += width) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      pack({weights + first * depth + tap, channels, std::min(width, filters - first), taps, depth},
           {0, 1}, packed.get() + first * depth + tap * channels * width);
    }
  }
  return packed;
}

}  // namespace

void add_conv(Compilation& compilation, const Product& product) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *product.node;
  if (!node.attrs.flag("channels_last") || node.attrs.integer("groups") != 1 ||
      !graph.is_constant(node.inputs[1])) {
    return add_onednn_conv(compilation, product);
  }
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[1]);
  const std::vector<std::int64_t> window(extents.begin() + 2, extents.end());
  const std::int64_t filters = extents[0];
  const std::int64_t channels = extents[1];
  const std::int64_t taps = ir::element_count(window);
  const bool unstrided = all_are(node, "strides", 1);
  if (taps == 1 && unstrided && all_are(node, "pads_before", 0) && all_are(node, "pads_after", 0)) {
    return add_linear(compilation, {&product, 1});
  }
  if (window.size() > 2) return add_onednn_conv(compilation, product);

  const bool winograd = compilation.winograd && unstrided && all_are(node, "dilations", 1) &&
                        window == std::vector<std::int64_t>{3, 3};
  const std::int64_t side =
      winograd ? winograd_side(graph.shape(node.output), channels, filters) : 0;
  sdk::StepSpec spec = product_spec(
      graph, node, side > 0 ? ir::str("winograd ", side, "x", side, " conv") : "conv", 1);
  spec.scalars = WindowParams::scalars(node);
  const FusedEpilogue epilogue(graph, product, spec);
  const WindowParams prototype = WindowParams::prototype(node, window);
  const ir::Bytes source = compilation.lowering.take_constant(node.inputs[1]);
  const auto* weights = reinterpret_cast<const float*>(source.get());
  if (side > 0) {
    const std::shared_ptr<float> packed =
        compilation.weights.allocate(winograd_points(side) * packed_size(channels, filters));
    pack_winograd_weights(side, weights, filters, channels, packed.get());
    compilation.lowering.add(std::move(spec), WinogradKernel(side, packed, filters, epilogue),
                             prototype);
  } else {
    const Weights packed = pack_for_patches(compilation.weights, weights, filters, channels, taps);
    compilation.lowering.add(std::move(spec), PatchConvKernel(packed, filters, epilogue),
                             prototype);
  }
}

}  // namespace plait::cpu
