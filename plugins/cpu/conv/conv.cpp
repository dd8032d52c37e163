// Chooses the method for a convolution, and has the most general of our own.
#include <algorithm>
#include <utility>

#include "kernels/cpu/conv/im2col.h"
#include "plugins/cpu/conv/grouped_weights.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Copies the windows of a few pixels into rows, and multiplies those.
class Im2colConvKernel {
 public:
  using Params = WindowParams;

  Im2colConvKernel(GroupedWeights weights, FusedEpilogue epilogue)
      : weights_(std::move(weights)), epilogue_(std::move(epilogue)) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t size_k = weights_.size_k();
    const GemmKernel& kernel = weights_.kernel();
    const ThreadScratch scratch(
        workspace, std::min(kPixelsAtOnce, params.pixels()) * kernel.packed_k(size_k) +
                       (kernel.convert_rows != nullptr ? std::max(kUnroundedFloats, size_k) : 0));
    split_gemm(workspace.threads(), params.pixels(), weights_.panels(), size_k,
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
    Gemm fused = weights_.fused(group, io.output<float>(), epilogue_.bind(io), pixels.begin);
    const GemmKernel& kernel = weights_.kernel();
    if (kernel.convert_rows != nullptr) {
      // A few at a time, which are rounded before they leave the nearest cache.
      float* const unrounded = rows + pixels.size() * fused.size_k;
      const std::int64_t step = std::max<std::int64_t>(kUnroundedFloats / weights_.size_k(), 1);
      for (std::int64_t done = 0; done < pixels.size(); done += step) {
        const Range few{pixels.begin + done, std::min(pixels.begin + done + step, pixels.end)};
        im2col(params.windows, input, few, channels, unrounded);
        kernel.convert_rows(unrounded, few.size(), weights_.size_k(), rows + done * fused.size_k);
      }
    } else {
      im2col(params.windows, input, pixels, channels, rows);
    }
    fused.left = rows;
    fused.left_stride = fused.size_k;
    kernel.multiply(fused, {0, pixels.size()}, panels);
  }

  /// Enough to pay for a pass over the weights, and few enough for their rows to stay in the cache.
  static constexpr std::int64_t kPixelsAtOnce = 102;
  static constexpr std::int64_t kUnroundedFloats = 2048;

  GroupedWeights weights_;
  FusedEpilogue epilogue_;
};

}  // namespace

void add_conv(Compilation& compilation, const FusedGemm& fused) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *fused.node;
  if (!node.attrs.flag("channels_last") || !graph.is_constant(node.inputs[1])) {
    return add_onednn_conv(compilation, fused);
  }
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[1]);
  const std::vector<std::int64_t> window(extents.begin() + 2, extents.end());
  const std::int64_t groups = node.attrs.integer("groups");
  const std::int64_t filters = extents[0];
  const std::int64_t channels = extents[1];
  if (groups == 1 && is_pointwise(node, window)) {
    return add_linear(compilation, {&fused, 1});
  }
  if (window.size() > 2) return add_onednn_conv(compilation, fused);
  // A matmul of so few columns would leave most lanes idle.
  constexpr std::int64_t kFewFilters = 8;
  if (groups > 1 && channels == 1 && filters / groups < kFewFilters) {
    return add_depthwise(compilation, fused);
  }
  if (window.size() == 1 && node.attrs.integer("strides") <= window[0]) {
    return add_conv_1d(compilation, fused);
  }
  if (const auto side = compilation.winograd_sides.find(node.output);
      side != compilation.winograd_sides.end()) {
    return add_winograd(compilation, fused, side->second);
  }
  add_window_step<Im2colConvKernel>(compilation, fused, base::str(compilation.gemm.prefix, "conv"),
                                    GroupedWeights(compilation, node, compilation.gemm));
}

}  // namespace plait::cpu
