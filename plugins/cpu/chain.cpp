#include "kernels/cpu/chain.h"

#include <algorithm>
#include <utility>

#include "plugins/cpu/extents.h"
#include "plugins/cpu/split.h"
#include "plugins/cpu/steps.h"

namespace plait::cpu {
namespace {

class ChainKernel {
 public:
  struct Params {
    std::int64_t elements = 0;
    std::vector<StridedLayout> inputs;
  };

  explicit ChainKernel(std::vector<ChainStep> steps) : steps_(std::move(steps)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents output = shapes.outputs[0];
    params.elements = volume(output);
    params.inputs.reserve(shapes.inputs.size());
    for (const sdk::Extents input : shapes.inputs) {
      params.inputs.push_back(layout_of(output, broadcast_strides(input, output.size())));
    }
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    std::array<ChainInput, kMaxChainValues> inputs;
    for (std::size_t i = 0; i < params.inputs.size(); ++i)
      inputs[i] = {io.input<float>(i), &params.inputs[i]};
    split(workspace.threads(), {0, params.elements}, std::ssize(steps_) * kElementWork,
          [&](Range elements, int /*thread*/) {
            evaluate_chain(steps_, std::span(inputs).first(params.inputs.size()),
                           io.output<float>(), elements);
          });
  }

 private:
  std::vector<ChainStep> steps_;
};

std::optional<ChainOp> chain_op(const ir::Node& node) {
  switch (node.op) {
    case ir::Op::add: return ChainOp::add;
    case ir::Op::sub: return ChainOp::sub;
    case ir::Op::mul: return ChainOp::mul;
    case ir::Op::div: return ChainOp::div;
    case ir::Op::min: return ChainOp::min;
    case ir::Op::max: return ChainOp::max;
    case ir::Op::neg: return ChainOp::neg;
    case ir::Op::abs: return ChainOp::abs;
    case ir::Op::floor: return ChainOp::floor;
    case ir::Op::ceil: return ChainOp::ceil;
    case ir::Op::round: return ChainOp::round;
    case ir::Op::sqrt: return ChainOp::sqrt;
    case ir::Op::exp: return ChainOp::exp;
    case ir::Op::erf: return ChainOp::erf;
    case ir::Op::tanh: return ChainOp::tanh;
    case ir::Op::sigmoid: return ChainOp::sigmoid;
    case ir::Op::relu: return ChainOp::relu;
    case ir::Op::gelu: return node.attrs.flag("tanh") ? ChainOp::gelu_tanh : ChainOp::gelu_erf;
    default: return std::nullopt;
  }
}

}  // namespace

bool fits_chain(const ir::Graph& graph, const ir::Node& node) {
  return graph.type(node.output).dtype == ir::DType::f32 && chain_op(node).has_value();
}

void add_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes) {
  const ir::Graph& graph = compilation.graph();
  const ir::ValueId output = nodes.back()->output;
  sdk::StepSpec spec{.node = nodes[0]->name, .inputs = ir::inputs_of(nodes), .outputs = {output}};
  spec.row_axes = sdk::elementwise_row_axes(graph, spec.inputs, output);
  for (int i = 0; i < std::ssize(spec.inputs) && spec.in_place < 0; ++i) {
    const ir::ValueId input = spec.inputs[i];
    if (!graph.is_constant(input) && graph.type(input) == graph.type(output)) spec.in_place = i;
  }

  std::vector<ir::ValueId> values = spec.inputs;
  const auto number = [&](ir::ValueId id) {
    return static_cast<std::uint8_t>(std::ranges::find(values, id) - values.begin());
  };
  std::vector<ChainStep> steps;
  for (const ir::Node* node : nodes) {
    if (!steps.empty()) spec.kernel += '+';
    spec.kernel += ir::info(node->op).name;
    steps.push_back({*chain_op(*node), number(node->inputs.front()), number(node->inputs.back())});
    values.push_back(node->output);
  }
  compilation.lowering.add(std::move(spec), ChainKernel(std::move(steps)));
}

}  // namespace plait::cpu
