// The step for an ensemble of decision trees.
#include "kernels/cpu/trees/forest.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Its inputs are the rows, the trees and the leaves.
class ForestKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t features = 0;
    std::size_t trees = 0;
    std::int64_t leaf_width = 0;
    std::int64_t width = 0;
  };

  ForestKernel(Weights splits, std::int64_t features, bool is_plain)
      : splits_(std::move(splits)), features_(features), is_plain_(is_plain) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params = {shapes.inputs[0][0], shapes.inputs[0][1],
              static_cast<std::size_t>(shapes.inputs[1][0]), shapes.inputs[2][1],
              shapes.outputs[0][1]};
    ir::check_features(params.features, features_);
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    // In multiply-adds.
    constexpr std::int64_t kWalk = 400;
    const Forest forest{{io.input<ir::Tree>(1), params.trees},
                        reinterpret_cast<const PackedSplit*>(splits_.get()) + 1,
                        io.input<float>(2),
                        params.leaf_width,
                        params.width,
                        is_plain_};
    // Each task reads all the trees, so they are few and long.
    const std::int64_t most =
        task_count(workspace.threads(), params.rows, std::ssize(forest.trees) * kWalk);
    const std::int64_t count = std::min<std::int64_t>(
        most, std::max<std::int64_t>(workspace.threads().size(), params.rows / kTaskRows));
    run_tasks(workspace.threads(), count, [&](std::int64_t index, int /*thread*/) {
      score_rows(forest, io.input<float>(0), params.features, io.output<float>(),
                 Range{0, params.rows}.part(index, count));
    });
  }

 private:
  static constexpr std::int64_t kTaskRows = 512;

  Weights splits_;
  std::int64_t features_;
  bool is_plain_;
};

template <class Row>
std::span<const Row> rows_of(const ir::Bytes& data, std::int64_t count) {
  return {reinterpret_cast<const Row*>(data.get()), static_cast<std::size_t>(count)};
}

}  // namespace

void add_forest(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const auto is_constant = [&](ir::ValueId id) { return graph.is_constant(id); };
  if (graph.type(node.output).dtype != ir::DType::f32 || node.attrs.text("combine") != "add" ||
      !std::ranges::all_of(std::span(node.inputs).subspan(1), is_constant) ||
      graph.shape(node.inputs[2])[0] == 0) {
    return compilation.lowering.add_reference(node);
  }
  const std::int64_t count = graph.extents(node.inputs[2])[0];
  sdk::StepSpec spec = spec_of(graph, node, 1);
  spec.inputs = {node.inputs[0], node.inputs[1], node.inputs[4]};
  const ir::Bytes splits = compilation.lowering.take_constant(node.inputs[2]);
  const ir::Bytes thresholds = compilation.lowering.take_constant(node.inputs[3]);
  constexpr auto kFloats = static_cast<std::int64_t>(sizeof(PackedSplit) / sizeof(float));
  Weights packed = compilation.pack((1 + count) * kFloats, [&](float* to) {
    const std::span given = rows_of<ir::Split>(splits, count);
    const std::int64_t features = ir::check_forest(
        rows_of<ir::Tree>(graph.values[node.inputs[1]].data, graph.extents(node.inputs[1])[0]),
        given, graph.extents(node.inputs[4]), node.attrs.integer("width"));
    if (features > PackedSplit::kMostFeatures) {
      base::fail(base::Code::unsupported, ir::label(node), " reads ", features,
                 " features, and the limit is ", PackedSplit::kMostFeatures);
    }
    std::fill_n(to, kFloats, 0.0F);
    std::ranges::transform(given, rows_of<float>(thresholds, count),
                           reinterpret_cast<PackedSplit*>(to) + 1, pack_split);
  });
  const std::span all(reinterpret_cast<const PackedSplit*>(packed.get()) + 1, count);
  const std::int64_t features =
      (std::ranges::max(all, {}, &PackedSplit::test).test >> PackedSplit::kOutcomeBits) + 1;
  const bool is_plain = std::ranges::all_of(all, tests_at_most);
  compilation.lowering.add(std::move(spec), ForestKernel(std::move(packed), features, is_plain));
}

}  // namespace plait::cpu
