#include "graph/ir/recurrence.h"

#include <algorithm>
#include <array>

namespace plait::ir {
namespace {

using namespace expr;
using States = std::vector<Expr>;

Expr if_negative(Expr x, Expr then) { return select(less(x, x.scalar(0)), then, x); }
Expr clamp(Expr x, double low, double high) { return min(max(x, x.scalar(low)), x.scalar(high)); }

constexpr auto kFunctions = std::to_array<CellFunction>({
    {"relu", 0, 0, 0, [](Expr x, double, double) { return make(Op::relu, {x}); }},
    {"tanh", 0, 0, 0, [](Expr x, double, double) { return tanh(x); }},
    {"sigmoid", 0, 0, 0, [](Expr x, double, double) { return make(Op::sigmoid, {x}); }},
    {"affine", 2, 1, 0, [](Expr x, double a, double b) { return x * a + b; }},
    {"leakyrelu", 1, 0.01, 0, [](Expr x, double a, double) { return if_negative(x, x * a); }},
    {"thresholdedrelu", 1, 1, 0,
     [](Expr x, double a, double) { return select(less(x.scalar(a), x), x, x.scalar(0)); }},
    {"scaledtanh", 2, 1, 1, [](Expr x, double a, double b) { return tanh(x * b) * a; }},
    {"hardsigmoid", 2, 0.2, 0.5, [](Expr x, double a, double b) { return clamp(x * a + b, 0, 1); }},
    {"elu", 1, 1, 0, [](Expr x, double a, double) { return if_negative(x, (exp(x) - 1) * a); }},
    {"softsign", 0, 0, 0, [](Expr x, double, double) { return x / (abs(x) + 1); }},
    {"softplus", 0, 0, 0,
     [](Expr x, double, double) { return make(Op::relu, {x}) + log(exp(-abs(x)) + 1); }},
});

constexpr auto kGateFunctions = std::to_array<std::string_view>({"sigmoid", "tanh", "tanh"});
constexpr auto kCells = std::to_array<CellKind>({
    {"rnn", 1, 1, std::span(kGateFunctions).last(1)},
    {"gru", 3, 1, std::span(kGateFunctions).first(2)},
    {"lstm", 4, 2, kGateFunctions},
});

/// One step, in the loop's region. States are [1, batch, hidden].
struct Cell {
  States step(const States& before) const {
    const std::string_view kind = CellKind::of(attrs).name;
    if (kind == "lstm") return lstm(before[0], before[1]);
    return {kind == "gru" ? gru(before[0]) : activate(0, recur(before[0], 0, 1) + input(0))};
  }

  Expr gru(Expr h) const {
    const bool linear_first = attrs.flag("linear_first");
    const Expr all = recur(h, 0, linear_first ? 3 : 2);
    const Expr update = activate(0, gates(all, 0) + input(0));
    const Expr reset = activate(0, gates(all, 1) + input(1));
    const Expr memory = linear_first ? reset * gates(all, 2) : recur(reset * h, 2, 1);
    return (1 - update) * activate(1, memory + input(2)) + update * h;
  }

  States lstm(Expr h, Expr earlier) const {
    const Expr all = recur(h, 0, 4);
    const auto sum = [&](int index) { return gates(all, index) + input(index); };
    const auto gate = [&](int index, Expr c) {
      return activate(0, peepholes ? sum(index) + gates(*peepholes, index) * c : sum(index));
    };
    const Expr admitted = gate(0, earlier);
    const Expr kept = attrs.flag("coupled") ? 1 - admitted : gate(2, earlier);
    const Expr c = kept * earlier + admitted * activate(1, sum(3));
    return {gate(1, c) * unclipped(2, c), c};
  }

  Expr gates(Expr x, int first, int count = 1) const {
    return slice_axis(x, -1, weights.size(0) * first, weights.size(0) * count);
  }

  /// Each gate takes its own slices, which a device can read in place in one kernel for the cell.
  Expr input(int gate) const {
    const Dim hidden = weights.size(0);
    return slice(inputs, {time, 0, hidden * gate}, {1, 1, 1}, {1, inputs.size(1), hidden});
  }

  Expr recur(Expr h, int first, int count) const {
    return make(Op::matmul, {h, gates(weights, first, count)}) + gates(bias, first, count);
  }

  Expr unclipped(std::size_t index, Expr x) const {
    const std::string key = function_attribute(index);
    const std::string_view name =
        attrs.has(key) ? std::string_view(attrs.text(key)) : CellKind::of(attrs).functions[index];
    const auto* function = std::ranges::find(kFunctions, name, &CellFunction::name);
    if (function == kFunctions.end())
      fail(Code::invalid_model, "there is no function '", name, "'");
    const auto parameter = [&](const std::string& own, double fallback) {
      return attrs.has(own) ? attrs.real(own) : fallback;
    };
    return function->apply(x, parameter(key + "_alpha", function->alpha),
                           parameter(key + "_beta", function->beta));
  }

  Expr activate(std::size_t index, Expr x) const {
    return unclipped(index,
                     attrs.has("clip") ? clamp(x, -attrs.real("clip"), attrs.real("clip")) : x);
  }

  const Attrs& attrs;
  Dim time;
  Expr inputs;
  Expr weights;
  Expr bias;
  std::optional<Expr> peepholes;
};

/// Its inputs have the types of `operands`: the states, the node's first three operands, and then
/// any of its peepholes and of whether each step is inside its sequence.
Graph loop_body(const Builder& outer, const Node& node, std::span<const Expr> operands) {
  Graph region{.symbols = outer.graph().symbols};
  Builder b(region);
  b.set_name(node.name);
  const Dim iteration = b.new_symbol();
  std::vector<Expr> in;
  for (const Expr operand : operands) in.emplace_back(b, b.input({}, outer.type(operand.id())));
  const States before(in.begin(), in.begin() + CellKind::of(node.attrs).states);
  const std::span rest = std::span(in).subspan(before.size());
  const Dim time = node.attrs.flag("reverse") ? rest[0].size(0) - 1 - iteration : iteration;
  Cell cell{node.attrs, time, rest[0], rest[1], rest[2]};
  if (peepholes_operand(outer.graph(), node)) cell.peepholes = rest[3];
  States after = cell.step(before);
  b.output({}, b.scalar(DType::boolean, 1));
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (lengths_operand(outer.graph(), node))
      after[i] = select(slice_axis(rest.back(), 0, time, 1), after[i], before[i]);
    after[i] = reshape(after[i], before[i].shape());
    b.output({}, after[i].id());
  }
  b.output({}, after[0].id());
  return region;
}

std::optional<std::size_t> optional_operand(const Graph& graph, const Node& node, bool is_real) {
  for (std::size_t i = 4; i < node.inputs.size(); ++i) {
    if (is_float(graph.type(node.inputs[i]).dtype) == is_real) return i;
  }
  return std::nullopt;
}

}  // namespace

std::span<const CellFunction> cell_functions() { return kFunctions; }

const CellKind& CellKind::of(const Attrs& attrs) {
  const auto* kind = std::ranges::find(kCells, attrs.text("cell"), &CellKind::name);
  if (kind == kCells.end())
    fail(Code::invalid_model, "there is no cell '", attrs.text("cell"), "'");
  return *kind;
}

std::string function_attribute(std::size_t index) { return {static_cast<char>('f' + index)}; }

std::optional<std::size_t> lengths_operand(const Graph& graph, const Node& node) {
  return optional_operand(graph, node, false);
}

std::optional<std::size_t> peepholes_operand(const Graph& graph, const Node& node) {
  return optional_operand(graph, node, true);
}

ValueId expand_recurrence(Builder& builder, const Node& node) {
  const auto operand = [&](std::size_t index) { return Expr(builder, node.inputs[index]); };
  const Shape shape = builder.shape(node.output);
  const Dim steps = operand(0).size(0);
  if (steps == 0) return node.inputs[3];
  const Shape state{1, shape[1], shape[2]};
  const int states = CellKind::of(node.attrs).states;
  std::vector<Expr> operands;
  for (int i = 0; i < states; ++i)
    operands.push_back(reshape(slice_axis(operand(3), 0, i, 1), state));
  operands.insert(operands.end(), {operand(0), operand(1), operand(2)});
  if (const auto peepholes = peepholes_operand(builder.graph(), node))
    operands.push_back(operand(*peepholes));
  const auto lengths = lengths_operand(builder.graph(), node);
  if (lengths)
    operands.push_back(less(iota(builder, steps, 2), reshape(operand(*lengths), {shape[1], 1})));

  std::vector inputs{size_value(builder, steps).id(), builder.scalar(DType::boolean, 1)};
  for (const Expr value : operands) inputs.push_back(value.id());
  const Attrs attrs{{"carried", states}, {"iteration", builder.graph().symbols.size()}};
  const Expr loop(builder,
                  builder.add(Op::loop, inputs, attrs, {loop_body(builder, node, operands)}));
  const auto result = [&](int index, const Shape& own) {
    return make(Op::result, {loop},
                {{"index", index}, {"to", operand(0).dtype()}, {"shape", own}, {"axes", Shape()}});
  };
  Expr y = reshape(result(states, joined({steps}, state)), {steps, shape[1], shape[2]});
  if (node.attrs.flag("reverse")) y = reversed(y, 0);
  std::vector parts{lengths ? select(operands.back(), y, y.scalar(0)) : y};
  for (int i = 0; i < states; ++i) parts.push_back(result(i, state));
  return concat(parts, 0).id();
}

}  // namespace plait::ir
