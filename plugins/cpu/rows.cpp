// Steps that reduce along axes: norms, softmax and sums.
#include <utility>

#include "kernels/cpu/normalize.h"
#include "kernels/cpu/reduce.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/split.h"
#include "plugins/cpu/steps.h"

namespace plait::cpu {
namespace {

/// Normalises each row to zero mean and unit variance. Without scale and shift, it is MVN.
class LayerNormKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t width = 0;
  };

  LayerNormKernel(std::size_t axis, float epsilon) : axis_(axis), epsilon_(epsilon) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = volume(shapes.inputs[0].first(axis_));
    params.width = volume(shapes.inputs[0].subspan(axis_));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    LayerNorm norm{.width = params.width, .epsilon = epsilon_};
    if (io.inputs.size() == 3) {
      norm.scale = io.input<float>(1);
      norm.shift = io.input<float>(2);
    }
    split(workspace.threads(), {0, params.rows}, params.width * kElementWork,
          [&](Range rows, int /*thread*/) {
            layer_norm(norm, io.input<float>(0), io.output<float>(), rows);
          });
  }

 private:
  std::size_t axis_;
  float epsilon_;
};

class SoftmaxKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t width = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.width = shapes.inputs[0].back();
    params.rows = volume(shapes.inputs[0]) / params.width;
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.rows}, params.width * 2 * kElementWork,
          [&](Range rows, int /*thread*/) {
            softmax(params.width, io.input<float>(0), io.output<float>(), rows);
          });
  }
};

/// The sum or the mean over consecutive axes.
class SumKernel {
 public:
  struct Params {
    std::int64_t elements = 0;
    AxisSum sum;
  };

  SumKernel(std::size_t first_axis, std::size_t axes, bool mean)
      : first_axis_(first_axis), axes_(axes), mean_(mean) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.elements = volume(shapes.outputs[0]);
    params.sum.terms = volume(shapes.inputs[0].subspan(first_axis_, axes_));
    params.sum.inner = volume(shapes.inputs[0].subspan(first_axis_ + axes_));
    params.sum.divisor = mean_ ? static_cast<float>(params.sum.terms) : 1;
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.elements}, params.sum.terms * kElementWork / 2,
          [&](Range elements, int /*thread*/) {
            sum_axis(params.sum, io.input<float>(0), io.output<float>(), elements);
          });
  }

 private:
  std::size_t first_axis_;
  std::size_t axes_;
  bool mean_;
};

}  // namespace

void add_layer_norm(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const auto axis = static_cast<int>(node.attrs.integer("axis"));
  const bool same_for_all = node.inputs.size() == 1 || (graph.is_constant(node.inputs[1]) &&
                                                        graph.is_constant(node.inputs[2]));
  sdk::StepSpec spec = spec_of(graph, node, same_for_all ? axis : 0);
  if (same_for_all) spec.in_place = 0;
  compilation.lowering.add(std::move(spec),
                           LayerNormKernel(axis, static_cast<float>(node.attrs.real("epsilon"))));
}

void add_softmax(Compilation& compilation, const ir::Node& node) {
  sdk::StepSpec spec =
      spec_of(compilation.graph(), node, static_cast<int>(node.attrs.integer("axis")));
  spec.in_place = 0;
  compilation.lowering.add(std::move(spec), SoftmaxKernel());
}

void add_sum(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const std::vector<std::int64_t> axes = node.attrs.integers("axes");
  const bool consecutive = !axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes);
  if (graph.type(node.output).dtype != ir::DType::f32 || !consecutive) {
    return compilation.lowering.add_reference(node);
  }
  compilation.lowering.add(spec_of(graph, node, static_cast<int>(axes[0])),
                           SumKernel(axes[0], axes.size(), node.op == ir::Op::reduce_mean));
}

}  // namespace plait::cpu
