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
    split(workspace.threads(), {0, volume(params.shape())}, chain_.work(),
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
    case ir::Op::quantize: return ChainOp::quantize;
    case ir::Op::dequantize: return ChainOp::dequantize;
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
                                std::vector<ir::ValueId> values,
                                const std::vector<ir::ValueId>& outputs = {}) {
  const auto is_output = [&](const ir::Node& node) {
    return std::ranges::count(outputs, node.output) > 0;
  };
  std::vector<ChainStep> steps;
  const ir::Node* previous = nullptr;
  for (const ir::Node* node : nodes) {
    if (const ir::Node* test = std::exchange(previous, node);
        test != nullptr && !is_output(*test) && is_at_least(graph, *test, *node, nodes)) {
      steps.back() = {.op = ChainOp::at_least,
                      .first = steps.back().second,
                      .second = steps.back().first,
                      .is_output = is_output(*node)};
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
    step.is_output = is_output(*node);
    values.push_back(node->output);
  }
  return steps;
}

bool passes_whole(const ir::Graph& graph, const ir::Node& slice, std::size_t axis) {
  return slice.attrs.dims("starts")[axis] == 0 &&
         graph.shape(slice.output)[axis] == graph.shape(slice.inputs[0])[axis];
}

}  // namespace

Chain::Chain(const ir::Graph& graph, const std::vector<const ir::Node*>& nodes,
             const std::vector<const ir::Node*>& slices, const std::vector<ir::ValueId>& outputs)
    : inputs_(ir::inputs_of(nodes)),
      steps_(steps_of(graph, nodes, inputs_, outputs)),
      routines_(routines_of(steps_)) {
  for (ir::ValueId& input : inputs_) {
    types_.push_back(*chain_type(graph, input));
    std::vector<Cut>& cuts = cuts_.emplace_back();
    const auto slice = std::ranges::find(slices, input, &ir::Node::output);
    if (slice == slices.end()) continue;
    for (std::size_t axis = 0; axis < graph.shape(input).size(); ++axis) {
      if (passes_whole(graph, **slice, axis)) continue;
      const ir::Dim& start = (*slice)->attrs.dims("starts")[axis];
      cuts.push_back({axis, start.is_constant() ? start.constant() : -1,
                      graph.shape(input)[axis].constant(),
                      (*slice)->attrs.dims("steps")[axis].constant()});
      if (cuts.back().start < 0) scalars_.push_back(start);
    }
    input = (*slice)->inputs[0];
  }
  for (const ir::Node* node : nodes) {
    if (!name_.empty()) name_ += '+';
    name_ += ir::info(node->op).name;
  }
}

std::int64_t Chain::work() const { return std::ssize(steps_) * kElementWork; }

void Chain::update(Params& params, const sdk::Shapes& shapes) const {
  const auto inputs = shapes.inputs.first(inputs_.size());
  for (const sdk::Extents input : inputs) params.rank = std::max(params.rank, input.size());
  params.sizes.fill(1);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    auto cut = cuts_[i].begin();
    for (std::size_t axis = 0; axis < inputs[i].size(); ++axis) {
      const bool is_cut = cut != cuts_[i].end() && cut->axis == axis;
      const std::int64_t size = is_cut ? cut++->size : inputs[i][axis];
      if (size != 1) params.sizes[params.rank - inputs[i].size() + axis] = size;
    }
  }
  params.inputs.reserve(inputs.size());
  auto scalar = shapes.scalars.begin();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Strides strides = broadcast_strides(inputs[i], params.rank);
    Params::Input& input = params.inputs.emplace_back();
    for (const auto [axis, start, size, step] : cuts_[i]) {
      std::int64_t& stride = strides[params.rank - inputs[i].size() + axis];
      input.start += (start < 0 ? *scalar++ : start) * stride;
      stride *= size == 1 ? 0 : step;
    }
    for (std::size_t axis = 0; axis < params.rank; ++axis)
      input.layout.append({params.sizes[axis], strides[axis]});
  }
}

void Chain::evaluate(const Params& params, const sdk::Bindings& io, void* output,
                     Range elements) const {
  std::array<ChainInput, kMaxChainValues> inputs;
  for (std::size_t i = 0; i < params.inputs.size(); ++i) {
    inputs[i] = {io.input<std::byte>(i) + params.inputs[i].start * size_of(types_[i]),
                 &params.inputs[i].layout, types_[i]};
  }
  evaluate_chain(steps_, routines_, std::span(inputs).first(params.inputs.size()), output, elements,
                 io.outputs.subspan(1));
}

bool fits_chain_input(const ir::Graph& graph, const ir::Node& slice) {
  if (slice.op != ir::Op::slice || graph.is_constant(slice.inputs[0])) return false;
  const ir::Shape& shape = graph.shape(slice.output);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool has_fixed_size = shape[axis].is_constant() && shape[axis] != 0;
    const ir::Dim& step = slice.attrs.dims("steps")[axis];
    // A reversal of whole runs, as of the halves of a head, is as cheap to read.
    const bool reverses_runs = step == -1 && has_fixed_size && axis + 1 < shape.size();
    if (!reverses_runs && (step != 1 || !(has_fixed_size || passes_whole(graph, slice, axis))))
      return false;
  }
  return true;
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

void add_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes,
               const std::vector<const ir::Node*>& slices,
               const std::vector<ir::ValueId>& outputs) {
  const ir::Graph& graph = compilation.graph();
  const ir::ValueId output = nodes.back()->output;
  Chain chain(graph, nodes, slices, outputs);
  sdk::StepSpec spec{.kernel = chain.name(),
                     .node = nodes[0]->name,
                     .inputs = chain.inputs(),
                     .outputs = {output},
                     .scalars = chain.scalars()};
  spec.outputs.insert(spec.outputs.end(), outputs.begin(), outputs.end());
  spec.row_axes = sdk::elementwise_row_axes(graph, spec.inputs, output);
  for (const ir::Node* slice : slices) {
    int whole = 0;
    while (whole < graph.type(slice->output).rank() && passes_whole(graph, *slice, whole)) ++whole;
    spec.row_axes = std::min(spec.row_axes, whole);
  }
  const std::vector<ir::ValueId> read = ir::inputs_of(nodes);
  for (int i = 0; i < std::ssize(spec.inputs) && spec.in_place < 0; ++i) {
    const ir::ValueId input = spec.inputs[i];
    const auto is_sliced = [&](const ir::Node* slice) {
      return compilation.lowering.root(slice->inputs[0]) == compilation.lowering.root(input);
    };
    if (input == read[i] && !graph.is_constant(input) && graph.type(input) == graph.type(output) &&
        std::ranges::none_of(slices, is_sliced))
      spec.in_place = i;
  }

  // A loop that the compiler vectorised goes element by element where its arrays overlap.
  if (nodes.back()->op == ir::Op::select) spec.in_place = -1;

  compilation.lowering.add(std::move(spec),
                           ChainKernel(std::move(chain), element_bytes(graph, *nodes.back())));
}

}  // namespace plait::cpu
