#include "kernels/cpu/conv/depthwise.h"

#include <utility>
#include <vector>

#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

class DepthwiseKernel {
 public:
  using Params = WindowParams;

  DepthwiseKernel(Weights weights, std::int64_t filters, std::int64_t channels,
                  FusedEpilogue epilogue)
      : weights_(std::move(weights)), filters_(filters), epilogue_(std::move(epilogue)) {
    if (filters == channels) return;
    sources_.resize(round_up(filters, panel_width()));
    for (std::int64_t i = 0; i < filters; ++i) {
      sources_[i] = static_cast<std::int32_t>(i / (filters / channels));
    }
  }

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const Depthwise conv{.windows = params.windows,
                         .filters = filters_,
                         .weights = weights_.get(),
                         .sources = sources_.empty() ? nullptr : sources_.data(),
                         .input = io.input<float>(0),
                         .output = io.output<float>(),
                         .epilogue = epilogue_.bind(io)};
    split(workspace.threads(), {0, params.pixels()},
          2 * params.windows.patch_size() + filters_ * kElementWork,
          [&](Range pixels, int /*thread*/) { convolve_depthwise(conv, pixels); });
  }

 private:
  Weights weights_;
  std::int64_t filters_;
  std::vector<std::int32_t> sources_;
  FusedEpilogue epilogue_;
};

}  // namespace

void add_depthwise(Compilation& compilation, const FusedGemm& fused) {
  const ir::Node& node = *fused.node;
  const std::vector<std::int64_t> extents = compilation.graph().extents(node.inputs[1]);
  const std::int64_t filters = extents[0];
  const std::int64_t taps = base::element_count(extents) / filters;
  const ir::Bytes source = compilation.lowering.take_constant(node.inputs[1]);
  const Weights weights = compilation.pack(taps * filters, [&](float* packed) {
    copy_matrix({reinterpret_cast<const float*>(source.get()), taps, filters, 1, taps}, packed,
                filters);
  });
  add_window_step<DepthwiseKernel>(compilation, fused, "depthwise conv", weights, filters,
                                   node.attrs.integer("groups"));
}

}  // namespace plait::cpu
