// Chooses the method for a convolution, and has the most general of our own.
#include <algorithm>
#include <utility>

#include "kernels/cpu/gemm/bf16_gemm.h"
#include "kernels/cpu/conv/im2col.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/conv/grouped_weights.h"
#include "plugins/cpu/tasks.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/conv/windows.h"

namespace plait::cpu {
namespace {

/// Copies the windows of a few pixels into rows, and multiplies those.
class PatchConvKernel {
 public:
  using Params = WindowParams;

  PatchConvKernel(GroupedWeights weights, FusedEpilogue epilogue)
      : weights_(std::move(weights)), epilogue_(std::move(epilogue)) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t depth = weights_.depth();
    const std::int64_t pixels = std::min(kPixelsAtOnce, params.pixels());
    const ThreadScratch scratch(
        workspace, weights_.is_bf16()
                       ? pixels * ceil_div(depth, 2) + std::max(kUnroundedFloats, depth)
                       : pixels * depth);
    split_product(workspace.threads(), params.pixels(), weights_.panels(), depth,
                  [&](Range all, Range panels, int thread) {
                    const std::int64_t parts = ceil_div(all.size(), kPixelsAtOnce);
                    for (std::int64_t part = 0; part < parts; ++part) {
                      weights_.for_each_group(panels, [&](std::int64_t group, Range own) {
                        multiply(params, io, all.part(part, parts), group, own, scratch[thread]);
                      });
                    }
                  });
  }

 private:
  void multiply(const Params& params, const sdk::Bindings& io, Range pixels, std::int64_t group,
                Range panels, float* rows) const {
    const float* input = io.input<float>(0);
    const Range channels = weights_.channels_of(group);
    Gemm product = weights_.product(group, io.output<float>(), epilogue_.bind(io), pixels.begin);
    if (weights_.is_bf16()) {
      // A few at a time, which are rounded before they leave the nearest cache.
      float* const unrounded = rows + pixels.size() * product.depth;
      const std::int64_t step = std::max<std::int64_t>(kUnroundedFloats / weights_.depth(), 1);
      for (std::int64_t done = 0; done < pixels.size(); done += step) {
        const Range few{pixels.begin + done, std::min(pixels.begin + done + step, pixels.end)};
        gather_patches(params.windows, input, few, channels, unrounded);
        pair_rows(unrounded, few.size(), weights_.depth(), rows + done * product.depth);
      }
    } else {
      gather_patches(params.windows, input, pixels, channels, rows);
    }
    product.left = rows;
    product.left_stride = product.depth;
    (weights_.is_bf16() ? bf16_gemm : gemm)(product, {0, pixels.size()}, panels);
  }

  /// Enough to pay for a pass over the weights, and few enough for their rows to stay in the cache.
  static constexpr std::int64_t kPixelsAtOnce = 102;
  static constexpr std::int64_t kUnroundedFloats = 2048;

  GroupedWeights weights_;
  FusedEpilogue epilogue_;
};

}  // namespace

void add_conv(Compilation& compilation, const Product& product) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *product.node;
  if (!node.attrs.flag("channels_last") || !graph.is_constant(node.inputs[1])) {
    return add_onednn_conv(compilation, product);
  }
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[1]);
  const std::vector<std::int64_t> window(extents.begin() + 2, extents.end());
  const std::int64_t groups = node.attrs.integer("groups");
  const std::int64_t filters = extents[0];
  const std::int64_t channels = extents[1];
  if (groups == 1 && is_pointwise(node, window)) {
    return add_linear(compilation, {&product, 1});
  }
  if (window.size() > 2) return add_onednn_conv(compilation, product);
  // A product of so few columns would leave most lanes idle.
  constexpr std::int64_t kFewFilters = 8;
  if (groups > 1 && channels == 1 && filters / groups < kFewFilters) {
    return add_depthwise(compilation, product);
  }
  if (window.size() == 1 && node.attrs.integer("strides") <= window[0]) {
    return add_line_conv(compilation, product);
  }
  if (const auto side = compilation.winograd_sides.find(node.output);
      side != compilation.winograd_sides.end()) {
    return add_winograd(compilation, product, side->second);
  }
  const GroupedWeights weights(compilation, node, true);
  add_window_step<PatchConvKernel>(compilation, product, weights.is_bf16() ? "bf16 conv" : "conv",
                                   weights);
}

}  // namespace plait::cpu
