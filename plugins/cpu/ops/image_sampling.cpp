// Steps that read an image at computed points.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/movement/grid_sample.h"
#include "kernels/cpu/movement/resample.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

class ResampleKernel {
 public:
  struct Axis {
    std::int64_t input = 0;
    std::int64_t output = 0;
    std::int64_t taps = 1;
    /// The operand that has its indices, or 0.
    std::size_t table = 0;
  };

  struct Params {
    /// Up to the last that has a table
    std::vector<Axis> axes;
    std::int64_t item = 0;
  };

  ResampleKernel(Resampler resampler, std::vector<std::int64_t> axes, bool blends)
      : resampler_(resampler), axes_(std::move(axes)), blends_(blends) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const std::size_t count = std::ranges::max(axes_) + 1;
    for (std::size_t axis = 0; axis < count; ++axis) {
      params.axes.push_back({shapes.inputs[0][axis], shapes.outputs[0][axis]});
    }
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      Axis& axis = params.axes[axes_[i]];
      axis.table = 1 + i * (blends_ ? 2 : 1);
      if (blends_) axis.taps = shapes.inputs[axis.table][1];
    }
    params.item = volume(shapes.outputs[0].subspan(count));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    std::vector<ResampledAxis> axes;
    std::int64_t items = 1;
    std::int64_t taps = 1;
    for (const auto& [input, output, own_taps, table] : params.axes) {
      axes.push_back({input, output, own_taps, table > 0 ? io.input<std::int64_t>(table) : nullptr,
                      table > 0 && blends_ ? io.inputs[table + 1] : nullptr});
      items *= output;
      taps *= own_taps;
    }
    const Resampling resampling{std::span(axes).first(axes.size() - 1), axes.back(), params.item};
    split(workspace.threads(), {0, params.item > 0 ? items : 0}, params.item * taps * kElementWork,
          [&](Range some, int /*thread*/) {
            resampler_(resampling, io.inputs[0], io.outputs[0], some);
          });
  }

 private:
  Resampler resampler_;
  std::vector<std::int64_t> axes_;
  bool blends_;
};

class GridSampleKernel {
 public:
  struct Params {
    std::int64_t images = 0;
    GridSample sampling;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents input = shapes.inputs[0];
    params.images = input[0];
    params.sampling.channels = input[1];
    params.sampling.points = shapes.outputs[0][2];
    params.sampling.sizes.assign(input.begin() + 2, input.end());
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const GridSample& sampling = params.sampling;
    split(workspace.threads(), {0, params.images * sampling.points},
          (sampling.channels + 4) * sampling.taps * sampling.taps * kElementWork,
          [&](Range points, int /*thread*/) {
            grid_sample(sampling, io.input<float>(0), io.input<float>(1), io.output<float>(),
                        points);
          });
  }
};

Resampler resampler_for(const ir::Graph& graph, const ir::Node& node) {
  if (!node.attrs.flag("blends")) return nearest_resampler(element_bytes(graph, node));
  switch (graph.type(node.output).dtype) {
    case ir::DType::f32: return blend_items<float>;
    case ir::DType::f64: return blend_items<double>;
    case ir::DType::u8: return blend_items<std::uint8_t>;
    case ir::DType::i8: return blend_items<std::int8_t>;
    default: return nullptr;
  }
}

}  // namespace

bool can_resample(const ir::Graph& graph, const ir::Node& node) {
  return resampler_for(graph, node) != nullptr;
}

void add_resample(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  std::vector<std::int64_t> axes = node.attrs.integers("axes");
  const bool same_for_all = std::ranges::all_of(
      std::span(node.inputs).subspan(1), [&](ir::ValueId id) { return graph.is_constant(id); });
  sdk::StepSpec spec =
      spec_of(graph, node, same_for_all ? static_cast<int>(std::ranges::min(axes)) : 0);
  compilation.lowering.add(
      std::move(spec),
      ResampleKernel(resampler_for(graph, node), std::move(axes), node.attrs.flag("blends")));
}

void add_grid_sample(Compilation& compilation, const ir::Node& node) {
  using Padding = GridSample::Padding;
  const std::string& mode = node.attrs.text("mode");
  const std::string& padding = node.attrs.text("padding");
  const GridSample sampling{.taps = mode == "nearest"  ? 1
                                    : mode == "linear" ? 2
                                                       : 4,
                            .padding = padding == "zeros"    ? Padding::zeros
                                       : padding == "border" ? Padding::border
                                                             : Padding::reflection,
                            .aligned = node.attrs.flag("aligned"),
                            .in_pixels = node.attrs.flag("in_pixels")};
  compilation.lowering.add(spec_of(compilation.graph(), node), GridSampleKernel(),
                           {.sampling = sampling});
}

}  // namespace plait::cpu
