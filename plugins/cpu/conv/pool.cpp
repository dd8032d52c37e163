#include "kernels/cpu/conv/pool.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/conv/planes.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/ops/chain.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

Pooling pooling_of(const ir::Node& node) {
  if (node.op == ir::Op::max_pool) return Pooling::max;
  return node.attrs.flag("count_pads") ? Pooling::average_with_padding : Pooling::average;
}

class PoolKernel {
 public:
  using Params = WindowParams;

  PoolKernel(Pooling pooling, bool in_bytes) : pooling_(pooling), in_bytes_(in_bytes) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.pixels()}, params.windows.patch_size() * kElementWork / 2,
          [&](Range pixels, int /*thread*/) {
            in_bytes_
                ? pool_bytes(params.windows, io.input<std::uint8_t>(0), io.output<std::uint8_t>(),
                             pixels)
                : pool(pooling_, params.windows, io.input<float>(0), io.output<float>(), pixels);
          });
  }

 private:
  Pooling pooling_;
  bool in_bytes_;
};

/// The pools, their indices and col2im, with channels first. Its scalars are the padding before and
/// after, and the window.
class PlanesKernel {
 public:
  struct Params {
    std::int64_t planes = 0;
    PlaneWindows windows;
  };

  PlanesKernel(const ir::Node& node, Pooling pooling)
      : op_(node.op),
        pooling_(pooling),
        strides_(node.attrs.integers("strides")),
        dilations_(node.attrs.integers("dilations")) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const bool folds = op_ == ir::Op::col2im;
    const sdk::Extents images = folds ? shapes.outputs[0] : shapes.inputs[0];
    const std::size_t count = strides_.size();
    params.planes = volume(images.first(2));
    for (std::size_t i = 0; i < count; ++i) {
      WindowAxis& axis = params.windows[params.windows.size() - count + i];
      axis = {.input = images[2 + i],
              .output = shapes.outputs[0][2 + i],
              .taps = shapes.scalars[2 * count + i],
              .stride = strides_[i],
              .dilation = dilations_[i],
              .pad_before = shapes.scalars[i],
              .pad_after = shapes.scalars[count + i]};
      if (folds) {
        axis.output =
            (axis.input + axis.pad_after - axis.position(0, axis.taps - 1) - 1) / axis.stride + 1;
      }
    }
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const PlaneWindows& windows = params.windows;
    const std::int64_t lines = windows[0].output * windows[1].output;
    std::int64_t line_work = windows[2].output * kElementWork / 2;
    for (const WindowAxis& axis : windows) line_work *= std::min(axis.taps, axis.input);
    const auto* input = io.input<float>(0);
    if (op_ == ir::Op::col2im) {
      return split(workspace.threads(), {0, params.planes}, lines * line_work,
                   [&](Range planes, int /*thread*/) {
                     col2im(windows, input, io.output<float>(), planes);
                   });
    }
    split(workspace.threads(), {0, params.planes * lines}, line_work,
          [&](Range some, int /*thread*/) {
            op_ == ir::Op::max_pool_indices
                ? find_maxima(windows, input, io.output<std::int64_t>(), some)
                : pool_planes(pooling_, windows, input, io.output<float>(), some);
          });
  }

 private:
  ir::Op op_;
  Pooling pooling_;
  std::vector<std::int64_t> strides_;
  std::vector<std::int64_t> dilations_;
};

/// Averages the result of a chain, as LpPool does. It is computed a plane at a time, and not
/// stored.
class ChainPoolKernel {
 public:
  struct Params {
    Chain::Params chain;
    PlanesKernel::Params pool;
  };

  ChainPoolKernel(Chain chain, const ir::Node& node)
      : chain_(std::move(chain)), pool_(node, pooling_of(node)), pooling_(pooling_of(node)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const auto plane = shapes.scalars.last(shapes.outputs[0].size() - 2);
    std::vector<std::int64_t> image{shapes.outputs[0][0], shapes.outputs[0][1]};
    image.insert(image.end(), plane.begin(), plane.end());
    const std::array<sdk::Extents, 1> images{image};
    chain_.update(params.chain, {shapes.inputs, images, {}});
    pool_.update(params.pool, {images, shapes.outputs, shapes.scalars});
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const auto& [slices, rows, columns] = params.pool.windows;
    const std::int64_t pixels = slices.input * rows.input * columns.input;
    const std::int64_t lines = slices.output * rows.output;
    split(workspace.threads(), {0, params.pool.planes}, pixels * (chain_.work() + kElementWork),
          [&](Range planes, int /*thread*/) {
            std::vector<float> plane(pixels);
            for (std::int64_t i = planes.begin; i < planes.end; ++i) {
              if (pixels > 0)
                chain_.evaluate(params.chain, io, plane.data(), {i * pixels, (i + 1) * pixels});
              pool_planes(pooling_, params.pool.windows, plane.data(),
                          io.output<float>() + i * lines * columns.output, {0, lines});
            }
          });
  }

 private:
  Chain chain_;
  PlanesKernel pool_;
  Pooling pooling_;
};

}  // namespace

bool can_pool_chain(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != ir::Op::avg_pool || node.attrs.flag("channels_last")) return false;
  // A plane is one task, which a large window would make too long to cancel.
  const ir::Dim taps = ir::product(node.attrs.dims("window"));
  return graph.type(node.output).dtype == ir::DType::f32 && graph.type(node.output).rank() <= 4 &&
         taps.is_constant() && taps.constant() <= 64;
}

void add_pooled_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes,
                      const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  Chain chain(graph, nodes);
  sdk::StepSpec spec{.kernel = chain.name() + "+avg_pool",
                     .node = nodes[0]->name,
                     .inputs = ir::inputs_of(nodes),
                     .outputs = {node.output},
                     .scalars = WindowParams::scalars(node)};
  const ir::Shape& window = node.attrs.dims("window");
  const ir::Shape& image = graph.shape(node.inputs[0]);
  spec.scalars.insert(spec.scalars.end(), window.begin(), window.end());
  spec.scalars.insert(spec.scalars.end(), image.begin() + 2, image.end());
  spec.row_axes = std::min(1, sdk::elementwise_row_axes(graph, spec.inputs, node.inputs[0]));
  compilation.lowering.add(std::move(spec), ChainPoolKernel(std::move(chain), node));
}

void add_pool(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const ir::Shape& window = node.attrs.dims("window");
  const bool channels_last = node.attrs.flag("channels_last");
  const ir::DType dtype = graph.type(node.inputs[0]).dtype;
  const bool in_bytes = dtype == ir::DType::u8 && channels_last;
  if ((dtype != ir::DType::f32 && !in_bytes) || window.size() > (channels_last ? 2 : 3)) {
    return compilation.lowering.add_reference(node);
  }
  const Pooling pooling = pooling_of(node);
  // Indices count through the whole batch.
  sdk::StepSpec spec = spec_of(graph, node, node.op == ir::Op::max_pool_indices ? 0 : 1);
  spec.scalars = WindowParams::scalars(node);
  if (channels_last) {
    return compilation.lowering.add(std::move(spec), PoolKernel(pooling, in_bytes),
                                    WindowParams::prototype(node, node.attrs.integers("window")));
  }
  spec.scalars.insert(spec.scalars.end(), window.begin(), window.end());
  compilation.lowering.add(std::move(spec), PlanesKernel(node, pooling));
}

}  // namespace plait::cpu
