#include "runtime/loader/plugin_step.h"

#include <algorithm>

#include "runtime/process/status.h"

namespace plait::core {
namespace {

/// A plugin's kernel as the executor's. The plugin clones its own parameters.
class PluginKernel {
 public:
  /// By the plugin's input: nothing if the step has it, or else its shape.
  using Withheld = std::vector<std::optional<std::vector<std::int64_t>>>;

  struct Params {
    /// Each operand's rank and then its sizes, inputs first, and at the end the scalars.
    std::vector<std::int64_t> numbers;
  };

  PluginKernel(const PluginStep& step, Withheld withheld)
      : kernel_(step.kernel), run_(step.run), withheld_(std::move(withheld)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const auto add = [&](sdk::Extents extents) {
      params.numbers.push_back(std::ssize(extents));
      params.numbers.insert(params.numbers.end(), extents.begin(), extents.end());
    };
    params.numbers.reserve((withheld_.size() + shapes.outputs.size()) * (1 + ir::kMaxRank));
    auto next = shapes.inputs.begin();
    for (const auto& shape : withheld_) add(shape ? sdk::Extents(*shape) : *next++);
    std::ranges::for_each(shapes.outputs, add);
    params.numbers.insert(params.numbers.end(), shapes.scalars.begin(), shapes.scalars.end());
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    std::span rest = params.numbers;
    std::vector<PlaitExtents> shapes(withheld_.size() + io.outputs.size());
    for (PlaitExtents& shape : shapes) {
      shape = {static_cast<std::size_t>(rest[0]), rest.data() + 1};
      rest = rest.subspan(1 + shape.rank);
    }
    std::vector<const void*> inputs(withheld_.size());
    for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (!withheld_[i]) inputs[i] = io.inputs[next++];
    }
    call(run_, {.host = &host(),
                .kernel = kernel_.get(),
                .input_count = inputs.size(),
                .input_shapes = shapes.data(),
                .inputs = inputs.data(),
                .output_count = io.outputs.size(),
                .output_shapes = shapes.data() + inputs.size(),
                .outputs = io.outputs.data(),
                .scalar_count = rest.size(),
                .scalars = rest.data(),
                .pool = workspace.threads().get(),
                .context = &workspace,
                .scratch = scratch});
  }

 private:
  static void* scratch(void* workspace, std::size_t bytes) noexcept try {
    // The arena rounds sizes up, which must not wrap.
    constexpr std::size_t kMost = std::size_t{1} << 52;
    return bytes <= kMost ? static_cast<sdk::Workspace*>(workspace)->scratch(bytes) : nullptr;
  } catch (...) {
    return nullptr;
  }

  std::shared_ptr<const void> kernel_;
  void (*run_)(PlaitRunArgs*);
  Withheld withheld_;
};

/// Whether rows come only from inputs that each request brings. An author who has not thought of a
/// constant in the place of one would otherwise read past its end in a group.
bool has_own_rows(const ir::Graph& graph, const ir::Node& node, const ir::Shape& output, int axes) {
  const auto is_constant = [&](ir::ValueId id) { return graph.is_constant(id); };
  const auto has_constant_rows = [&](ir::ValueId id) {
    const ir::Shape& shape = graph.shape(id);
    return is_constant(id) && shape.size() == output.size() &&
           std::equal(shape.begin(), shape.begin() + axes, output.begin());
  };
  return !std::ranges::all_of(node.inputs, is_constant) &&
         std::ranges::none_of(node.inputs, has_constant_rows);
}

}  // namespace

void add_plugin_step(sdk::Lowering& lowering, std::span<const ir::Node> nodes,
                     std::vector<ir::ValueId> outputs, NodeView::Function lower, const void* self) {
  const ir::Graph& graph = lowering.graph();
  const ir::Node& node = nodes[0];
  NodeView view(graph, node, outputs);
  const PluginStep step = view.lower(lower, self);
  const ir::Shape& shape = graph.shape(outputs[0]);
  const ir::Dim estimate =
      node.op == ir::Op::custom ? ir::product(shape) : sdk::flops_of(graph, node);
  sdk::StepSpec spec{
      .kernel = step.name,
      .node = node.name,
      .outputs = std::move(outputs),
      .scalars = step.scalars,
      .row_axes = has_own_rows(graph, node, shape, step.row_axes) ? step.row_axes : 0,
      .flops = step.flops != 0 ? step.flops : estimate};
  PluginKernel::Withheld withheld;
  for (const ir::ValueId id : view.inputs()) {
    if (id == kAbsent) {
      withheld.emplace_back(std::in_place);
    } else if (std::ranges::count(step.packed, withheld.size()) > 0) {
      withheld.emplace_back(graph.extents(id));
      for (std::size_t use = 0; use < nodes.size(); ++use) lowering.take_constant(id);
    } else {
      withheld.emplace_back();
      spec.inputs.push_back(id);
    }
  }
  lowering.add(std::move(spec), PluginKernel(step, std::move(withheld)));
}

void fail_at(const ir::Node& node) {
  const base::Fault fault = base::current_fault();
  const std::string op =
      node.op == ir::Op::custom ? node.attrs.text("operator") : base::str(node.op);
  base::fail(fault.code(), "node '", node.name, "' (", op, "): ", fault.what());
}

}  // namespace plait::core
