#include "plugins/cpu/ops/chain.h"

#include <algorithm>
#include <utility>

#include "graph/passes/match.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

class ChainKernel {
 public:
  using Params = Chain::Params;

  ChainKernel(Chain chain, std::int64_t element_bytes)
      : chain_(std::move(chain)), element_bytes_(element_bytes) {}

  void update(Params& params, const sdk::Shapes& shapes) const { chain_.update(params, shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, volume(params.shape)}, chain_.work(),
          [&](Range elements, int /*thread*/) {
            chain_.evaluate(params, io, io.output<std::byte>() + elements.begin * element_bytes_,
                            elements);
          });
  }

 private:
  Chain chain_;
  std::int64_t element_bytes_;
};

std::optional<ChainOp> chain_op(const ir::Node& node) {
  switch (node.op) {
    case ir::Op::add: return ChainOp::add;
    case ir::Op::sub: return ChainOp::sub;
    case ir::Op::mul: return ChainOp::mul;
    case ir::Op::div: return ChainOp::div;
    case ir::Op::min: return ChainOp::min;
    case ir::Op::max: return ChainOp::max;
    case ir::Op::rem: return ChainOp::rem;
    case ir::Op::pow: return ChainOp::pow;
    case ir::Op::bit_and: return ChainOp::bit_and;
    case ir::Op::bit_or: return ChainOp::bit_or;
    case ir::Op::bit_xor: return ChainOp::bit_xor;
    case ir::Op::equal: return ChainOp::equal;
    case ir::Op::less: return ChainOp::less;
    case ir::Op::less_equal: return ChainOp::less_equal;
    case ir::Op::select: return ChainOp::select;
    case ir::Op::cast: return ChainOp::cast;
    case ir::Op::bit_not: return ChainOp::bit_not;
    case ir::Op::sign: return ChainOp::sign;
    case ir::Op::log: return ChainOp::log;
    case ir::Op::sin: return ChainOp::sin;
    case ir::Op::cos: return ChainOp::cos;
    case ir::Op::atan: return ChainOp::atan;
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

std::optional<ChainType> chain_type(const ir::Graph& graph, ir::ValueId id) {
  switch (graph.type(id).dtype) {
    case ir::DType::f32: return ChainType::f32;
    case ir::DType::f64: return ChainType::f64;
    case ir::DType::i32: return ChainType::i32;
    case ir::DType::i64: return ChainType::i64;
    case ir::DType::u8: return ChainType::u8;
    case ir::DType::i8: return ChainType::i8;
    case ir::DType::f16: return ChainType::f16;
    case ir::DType::bf16: return ChainType::bf16;
    case ir::DType::boolean: return ChainType::boolean;
    default: return std::nullopt;
  }
}

/// The node as a step, but for its operands.
std::optional<ChainStep> step_of(const ir::Graph& graph, const ir::Node& node) {
  const auto op = chain_op(node);
  if (!op) return std::nullopt;
  const auto from = chain_type(graph, node.inputs.back());
  const auto to = chain_type(graph, node.output);
  if (!from || !to) return std::nullopt;
  return ChainStep{.op = *op, .from = *from, .to = *to};
}

/// Whether the two nodes are `ChainOp::at_least`, as in QuantizeLinear.
bool is_at_least(const ir::Graph& graph, const ir::Node& test, const ir::Node& choice,
                 const std::vector<const ir::Node*>& chain) {
  const auto reads_test = [&](const ir::Node* node) {
    return std::ranges::count(node->inputs, test.output) > 0;
  };
  return test.op == ir::Op::less && choice.op == ir::Op::select &&
         graph.type(choice.output).dtype == ir::DType::f32 &&
         choice.inputs == std::vector{test.output, test.inputs[1], test.inputs[0]} &&
         std::ranges::count_if(chain, reads_test) == 1;
}

/// `values` starts as the chain's inputs.
std::vector<ChainStep> steps_of(const ir::Graph& graph, const std::vector<const ir::Node*>& nodes,
                                std::vector<ir::ValueId> values) {
  std::vector<ChainStep> steps;
  const ir::Node* previous = nullptr;
  for (const ir::Node* node : nodes) {
    if (const ir::Node* test = std::exchange(previous, node);
        test != nullptr && is_at_least(graph, *test, *node, nodes)) {
      steps.back() = {
          .op = ChainOp::at_least, .first = steps.back().second, .second = steps.back().first};
      values.back() = node->output;
      continue;
    }
    const auto operand = [&](std::size_t index) {
      const ir::ValueId id = node->inputs[std::min(index, node->inputs.size() - 1)];
      return static_cast<std::uint8_t>(std::ranges::find(values, id) - values.begin());
    };
    ChainStep& step = steps.emplace_back(*step_of(graph, *node));
    step.first = operand(0);
    step.second = operand(1);
    step.third = operand(2);
    values.push_back(node->output);
  }
  return steps;
}

}  // namespace

Chain::Chain(const ir::Graph& graph, const std::vector<const ir::Node*>& nodes)
    : steps_(steps_of(graph, nodes, ir::inputs_of(nodes))) {
  for (const ir::ValueId input : ir::inputs_of(nodes)) types_.push_back(*chain_type(graph, input));
  for (const ir::Node* node : nodes) {
    if (!name_.empty()) name_ += '+';
    name_ += ir::info(node->op).name;
  }
}

std::int64_t Chain::work() const { return std::ssize(steps_) * kElementWork; }

void Chain::update(Params& params, const sdk::Shapes& shapes) const {
  std::size_t rank = 0;
  for (const sdk::Extents input : shapes.inputs) rank = std::max(rank, input.size());
  params.shape.assign(rank, 1);
  for (const sdk::Extents input : shapes.inputs) {
    for (std::size_t i = 0; i < input.size(); ++i) {
      if (input[i] != 1) params.shape[rank - input.size() + i] = input[i];
    }
  }
  params.inputs.reserve(shapes.inputs.size());
  for (const sdk::Extents input : shapes.inputs) {
    params.inputs.push_back(layout_of(params.shape, broadcast_strides(input, rank)));
  }
}

void Chain::evaluate(const Params& params, const sdk::Bindings& io, void* output,
                     Range elements) const {
  std::array<ChainInput, kMaxChainValues> inputs;
  for (std::size_t i = 0; i < params.inputs.size(); ++i)
    inputs[i] = {io.inputs[i], &params.inputs[i], types_[i]};
  evaluate_chain(steps_, std::span(inputs).first(params.inputs.size()), output, elements);
}

bool fits_chain(const ir::Graph& graph, const ir::Node& node) {
  const auto step = step_of(graph, node);
  return step && is_supported(*step);
}

std::shared_ptr<const ActivationChain> activation_chain_of(
    const ir::Graph& graph, const std::vector<const ir::Node*>& nodes) {
  std::vector<ir::ValueId> inputs = ir::inputs_of(nodes);
  std::ranges::partition(inputs, [&](ir::ValueId id) { return !graph.is_constant(id); });
  std::vector<float> constants;
  for (const ir::ValueId id : std::span(inputs).subspan(1)) {
    constants.push_back(static_cast<float>(*ir::scalar_value(graph, id)));
  }
  return std::make_shared<const ActivationChain>(constants, steps_of(graph, nodes, inputs));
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

  // A loop that the compiler vectorised goes element by element where its arrays overlap.
  if (nodes.back()->op == ir::Op::select) spec.in_place = -1;

  Chain chain(graph, nodes);
  spec.kernel = chain.name();
  compilation.lowering.add(std::move(spec),
                           ChainKernel(std::move(chain), element_bytes(graph, *nodes.back())));
}

}  // namespace plait::cpu
