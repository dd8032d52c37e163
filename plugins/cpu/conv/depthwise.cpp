#include "kernels/cpu/conv/depthwise.h"

#include <utility>
#include <vector>

#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/lower/low_precision.h"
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

class QuantizedDepthwiseKernel {
 public:
  using Params = WindowParams;

  /// `packed` is the bias and then the weights.
  QuantizedDepthwiseKernel(Weights packed, std::uint8_t input_zero, Requantization::Stage output)
      : packed_(std::move(packed)), input_zero_(input_zero), output_(output) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const QuantizedDepthwise conv{.windows = params.windows,
                                  .weights = packed_.get() + params.windows.channels,
                                  .bias = packed_.get(),
                                  .input = io.input<std::uint8_t>(0),
                                  .input_zero = input_zero_,
                                  .output = io.output<std::uint8_t>(),
                                  .output_qparams = output_.qparams,
                                  .bounds = output_.bounds};
    split(workspace.threads(), {0, params.pixels()}, 3 * params.windows.patch_size(),
          [&](Range pixels, int /*thread*/) { convolve_depthwise(conv, pixels); });
  }

 private:
  Weights packed_;
  std::uint8_t input_zero_;
  Requantization::Stage output_;
};

}  // namespace

void add_quantized_depthwise(Compilation& compilation, const QuantizedGemm& gemm) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *gemm.fused.node;
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[1]);
  const std::int64_t filters = extents[0];
  const std::int64_t taps = base::element_count(extents) / filters;
  const Requantization::Stage output = gemm.requantization->sums;
  const ir::Bytes source = compilation.lowering.take_constant(node.inputs[1]);
  const ir::Bytes biases = node.inputs.size() > 2 ? graph.values[node.inputs[2]].data : nullptr;
  const Weights packed = compilation.pack((1 + taps) * filters, [&](float* to) {
    const auto* weights = reinterpret_cast<const float*>(source.get());
    const auto* bias = reinterpret_cast<const float*>(biases.get());
    const double factor = double{gemm.input->qparams.scale} / output.qparams.scale;
    for (std::int64_t filter = 0; filter < filters; ++filter) {
      to[filter] = bias != nullptr ? bias[filter] / output.qparams.scale : 0;
      for (std::int64_t tap = 0; tap < taps; ++tap)
        to[(1 + tap) * filters + filter] =
            static_cast<float>(weights[filter * taps + tap] * factor);
    }
  });
  compilation.lowering.add({.kernel = "int8 depthwise conv+quantize",
                            .node = node.name,
                            .inputs = {gemm.input->value},
                            .outputs = {gemm.byte_output},
                            .scalars = WindowParams::scalars(node),
                            .row_axes = 1,
                            .flops = sdk::flops_of(graph, node)},
                           QuantizedDepthwiseKernel(packed, gemm.input->qparams.zero, output),
                           WindowParams::prototype(node, std::span(extents).subspan(2)));
}

Weights depthwise_weights(Compilation& compilation, const ir::Node& node) {
  const std::vector<std::int64_t> extents = compilation.graph().extents(node.inputs[1]);
  const std::int64_t filters = extents[0];
  const std::int64_t taps = base::element_count(extents) / filters;
  const ir::Bytes source = compilation.lowering.take_constant(node.inputs[1]);
  return compilation.pack(taps * filters, [&](float* packed) {
    copy_matrix({reinterpret_cast<const float*>(source.get()), taps, filters, 1, taps}, packed,
                filters);
  });
}

void add_depthwise(Compilation& compilation, const FusedGemm& fused) {
  const ir::Node& node = *fused.node;
  add_window_step<DepthwiseKernel>(
      compilation, fused, "depthwise conv", depthwise_weights(compilation, node),
      compilation.graph().extents(node.inputs[1])[0], node.attrs.integer("groups"));
}

}  // namespace plait::cpu
