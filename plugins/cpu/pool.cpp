#include "kernels/cpu/pool.h"

#include <utility>

#include "plugins/cpu/split.h"
#include "plugins/cpu/steps.h"
#include "plugins/cpu/windows.h"

namespace plait::cpu {
namespace {

class PoolKernel {
 public:
  using Params = WindowParams;

  explicit PoolKernel(Pooling pooling) : pooling_(pooling) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.pixels()}, params.windows.patch_size() * kElementWork / 2,
          [&](Range pixels, int /*thread*/) {
            pool(pooling_, params.windows, io.input<float>(0), io.output<float>(), pixels);
          });
  }

 private:
  Pooling pooling_;
};

}  // namespace

void add_pool(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const auto taps = ir::constants_of(node.attrs.dims("window"));
  if (graph.type(node.output).dtype != ir::DType::f32 || !taps || taps->size() > 2) {
    return compilation.lowering.add_reference(node);
  }
  const Pooling average =
      node.attrs.flag("count_pads") ? Pooling::average_with_padding : Pooling::average;
  sdk::StepSpec spec = spec_of(graph, node, 1);
  spec.scalars = WindowParams::scalars(node);
  compilation.lowering.add(std::move(spec),
                           PoolKernel(node.op == ir::Op::max_pool ? Pooling::max : average),
                           WindowParams::prototype(node, *taps));
}

}  // namespace plait::cpu
