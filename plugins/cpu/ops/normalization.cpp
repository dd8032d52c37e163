// Steps that normalise rows.
#include <algorithm>
#include <utility>

#include "kernels/cpu/reduce/normalize.h"

#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Normalises each row to zero mean and unit variance. Without scale and shift, it is MVN, and
/// without centring RMSNorm.
class LayerNormKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t width = 0;
  };

  LayerNormKernel(std::size_t axis, float epsilon, bool centres)
      : axis_(axis), epsilon_(epsilon), centres_(centres) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = volume(shapes.inputs[0].first(axis_));
    params.width = volume(shapes.inputs[0].subspan(axis_));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const LayerNorm norm{.width = params.width,
                         .epsilon = epsilon_,
                         .scale = io.inputs.size() > 1 ? io.input<float>(1) : nullptr,
                         .shift = io.inputs.size() > 2 ? io.input<float>(2) : nullptr,
                         .centres = centres_};
    split(workspace.threads(), {0, params.rows}, params.width * kElementWork,
          [&](Range rows, int /*thread*/) {
            layer_norm(norm, io.input<float>(0), io.output<float>(), rows);
          });
  }

 private:
  std::size_t axis_;
  float epsilon_;
  bool centres_;
};

class SoftmaxKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t width = 0;
  };

  explicit SoftmaxKernel(bool logarithm) : logarithm_(logarithm) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.width = shapes.inputs[0].back();
    params.rows = volume(shapes.inputs[0]) / params.width;
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.rows}, params.width * 2 * kElementWork,
          [&](Range rows, int /*thread*/) {
            (logarithm_ ? log_softmax : softmax)(params.width, io.input<float>(0),
                                                 io.output<float>(), rows);
          });
  }

 private:
  bool logarithm_;
};

}  // namespace

void add_layer_norm(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const auto axis = static_cast<int>(node.attrs.integer("axis"));
  const bool same_for_all = std::ranges::all_of(
      std::span(node.inputs).subspan(1), [&](ir::ValueId id) { return graph.is_constant(id); });
  sdk::StepSpec spec = spec_of(graph, node, same_for_all ? axis : 0);
  if (same_for_all) spec.in_place = 0;
  compilation.lowering.add(std::move(spec),
                           LayerNormKernel(axis, static_cast<float>(node.attrs.real("epsilon")),
                                           node.op == ir::Op::layer_norm));
}

void add_softmax(Compilation& compilation, const ir::Node& node) {
  sdk::StepSpec spec =
      spec_of(compilation.graph(), node, static_cast<int>(node.attrs.integer("axis")));
  spec.in_place = 0;
  compilation.lowering.add(std::move(spec), SoftmaxKernel(node.op == ir::Op::log_softmax));
}

}  // namespace plait::cpu
