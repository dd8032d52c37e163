// RNN, GRU and LSTM: one matmul over all the inputs, then a loop over time.
#include <algorithm>
#include <array>
#include <cctype>

#include "graph/onnx/builder/regions.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

struct ActivationForm {
  std::string_view name;
  /// How many of alpha and beta it takes, and their defaults.
  int parameters;
  double alpha;
  double beta;
  Expr (*apply)(Expr x, double alpha, double beta);
};

Expr if_negative(Expr x, Expr then) { return select(less(x, x.scalar(0)), then, x); }
Expr clamp(Expr x, double low, double high) { return min(max(x, x.scalar(low)), x.scalar(high)); }

constexpr auto kActivations = std::to_array<ActivationForm>({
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

/// Those of all directions, in order.
std::vector<ActivationForm> activations(Operation& op, const Names& defaults, int directions) {
  Names names;
  for (int i = 0; i < directions; ++i) names.insert(names.end(), defaults.begin(), defaults.end());
  const std::size_t needed = names.size();
  if (op.has("activations")) names = op.texts("activations");
  if (names.size() < needed) reject("'activations' must have ", needed, " entries");
  std::array<std::vector<double>, 2> given;
  if (op.has("activation_alpha")) given[0] = op.reals("activation_alpha");
  if (op.has("activation_beta")) given[1] = op.reals("activation_beta");

  std::vector<ActivationForm> chosen;
  std::array<std::size_t, 2> taken{};
  for (const std::string_view name : names) {
    const auto* form = std::ranges::find_if(kActivations, [&](const ActivationForm& known) {
      return std::ranges::equal(name, known.name,
                                [](unsigned char a, char b) { return std::tolower(a) == b; });
    });
    if (form == kActivations.end()) refuse("activation '", name, "'");
    ActivationForm& own = chosen.emplace_back(*form);
    for (int i = 0; i < own.parameters; ++i) {
      if (taken[i] < given[i].size()) (i == 0 ? own.alpha : own.beta) = given[i][taken[i]++];
    }
  }
  return chosen;
}

/// What one step of one direction sees. The weights are values of the outer graph.
struct Cell {
  Body& body;
  Dim hidden;
  std::span<const ActivationForm> functions;
  std::optional<double> clip;
  Dim time;
  /// The input times W, plus its bias: [time, batch, gates × hidden].
  Expr inputs;
  /// [hidden, gates × hidden], and its bias.
  Expr recurrence;
  Expr bias;
  std::optional<Expr> peepholes;

  Expr gates(Expr x, int first, int count = 1) const {
    return slice_axis(x, -1, hidden * first, hidden * count);
  }
  /// Each gate takes its own slices, which a device can read in place in one kernel for the cell.
  Expr input(int gate) const {
    return slice(body.local(inputs), {time, 0, hidden * gate}, {1, 1, 1},
                 {1, inputs.size(1), hidden});
  }
  /// `h` times the recurrence of some gates, plus their bias.
  Expr recur(Expr h, int first, int count) const {
    return make(Op::matmul, {h, gates(body.local(recurrence), first, count)}) +
           gates(body.local(bias), first, count);
  }
  Expr unclipped(int function, Expr x) const {
    const ActivationForm& form = functions[function];
    return form.apply(x, form.alpha, form.beta);
  }
  Expr activate(int function, Expr x) const {
    return unclipped(function, clip ? clamp(x, -*clip, *clip) : x);
  }
};

using States = std::vector<Expr>;

struct CellForm {
  int gates;
  int states;
  Names functions;
  std::function<States(const Cell&, const States&)> step;
};

/// The inputs as they are with layout 0.
class Recurrence {
 public:
  Recurrence(Operation& op, CellForm form)
      : op_(op),
        form_(std::move(form)),
        batch_first_(op.flag("layout")),
        direction_(op.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        functions_(activations(op, form_.functions, directions_)),
        x_(time_first(widened(op.input(0)))),
        hidden_(op.input(2).size(-1)) {
    op.ignore("output_sequence");
    if (op.has("hidden_size"))
      op.require(need::equal("the hidden size of R", hidden_, op.integer("hidden_size")));
    if (op.has("clip")) clip_ = op.real("clip");
  }

  Expr lower() {
    std::vector<States> runs(1 + form_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const States results = run(direction);
      for (std::size_t i = 0; i < runs.size(); ++i) runs[i].push_back(results[i]);
    }
    const DType dtype = op_.input(0).dtype();
    for (std::size_t i = 1; i < runs.size(); ++i) {
      op_.set_output(i, cast(time_first(concat(runs[i], 0)), dtype));
    }
    const Expr y = concat(runs[0], 1);
    return cast(batch_first_ ? transpose(y, {2, 0, 1, 3}) : y, dtype);
  }

 private:
  Expr time_first(Expr x) const {
    if (x.rank() != 3) reject("its input and its initial states must have 3 axes");
    return batch_first_ ? transpose(x, {1, 0, 2}) : x;
  }

  /// One direction's part of `x`, which must have that shape.
  Expr part(Expr x, int direction, const Shape& shape) const {
    const Shape whole = joined({directions_}, shape);
    if (x.rank() != std::ssize(whole))
      reject("an input has ", x.rank(), " axes, not ", whole.size());
    for (int axis = 0; axis < x.rank(); ++axis) {
      op_.require(need::shape("a weight, bias or initial state", axis, x.shape(), whole));
    }
    return reshape(slice_axis(widened(x), 0, direction, 1), shape);
  }

  LoopState first_states(int direction) {
    const Shape shape{x_.size(1), hidden_};
    LoopState start{truth(op_.body(), true)};
    for (int i = 0; i < form_.states; ++i) {
      const Expr state = op_.has_input(5 + i) ? part(time_first(op_.input(5 + i)), direction, shape)
                                              : broadcast(x_.scalar(0), shape);
      start.carried.emplace_back(reshape(state, joined({1}, shape)));
    }
    return start;
  }

  /// Y as [time, 1, batch, hidden], then the last states as [1, batch, hidden].
  States run(int direction) {
    const Dim length = x_.size(0);
    const Dim batch = x_.size(1);
    const Dim width = hidden_ * form_.gates;
    const Expr weights = swap_last_axes(part(op_.input(1), direction, {width, x_.size(2)}));
    const Expr recurrence = swap_last_axes(part(op_.input(2), direction, {width, hidden_}));
    const Expr biases = op_.has_input(3) ? part(op_.input(3), direction, {width * 2})
                                         : broadcast(x_.scalar(0), {width * 2});
    const Expr inputs = make(Op::matmul, {x_, weights}) + slice_axis(biases, 0, 0, width);
    const Expr bias = slice_axis(biases, 0, width, width);
    std::optional<Expr> peepholes;
    if (form_.states == 2 && op_.has_input(7))
      peepholes = part(op_.input(7), direction, {hidden_ * 3});
    std::optional<Expr> lengths;
    if (op_.has_input(4)) lengths = reshape(cast(op_.input(4), DType::i64), {batch, 1});
    std::optional<Expr> is_inside;
    if (lengths) is_inside = less(iota(op_.builder(), length, 2), *lengths);

    const bool backwards = direction == 1 || direction_ == "reverse";
    const auto functions =
        std::span(functions_).subspan(direction * form_.functions.size(), form_.functions.size());
    const auto step = [&](Body& body, const Dim& iteration, const std::vector<OnnxValue>& carried) {
      const Dim time = backwards ? length - 1 - iteration : iteration;
      States before;
      for (const OnnxValue& state : carried) before.push_back(std::get<Expr>(state));
      States after = form_.step(
          {body, hidden_, functions, clip_, time, inputs, recurrence, bias, peepholes}, before);
      if (is_inside) {
        const Expr inside = slice_axis(body.local(*is_inside), 0, time, 1);
        for (std::size_t i = 0; i < after.size(); ++i)
          after[i] = select(inside, after[i], before[i]);
      }
      // Equal sizes may be written differently, and the loop would take them to change.
      for (Expr& state : after) state = reshape(state, {1, batch, hidden_});
      return LoopState{truth(body, true), {after.begin(), after.end()}, {after[0]}};
    };
    const LoopState last =
        repeat(op_.body(), size_value(op_.builder(), length), first_states(direction), step);

    const Expr y = reshape(last.stacked.at(0), {length, 1, batch, hidden_});
    States results{backwards ? reversed(y, 0) : y};
    if (is_inside)
      results[0] = select(reshape(*is_inside, {length, 1, batch, 1}), results[0], y.scalar(0));
    for (const OnnxValue& state : last.carried) {
      Expr end = reshape(std::get<Expr>(state), {1, batch, hidden_});
      // As in ONNX Runtime; the specification leaves it open.
      if (lengths) end = select(less(lengths->scalar(0), *lengths), end, end.scalar(0));
      results.push_back(end);
    }
    return results;
  }

  Operation& op_;
  CellForm form_;
  bool batch_first_;
  std::string_view direction_;
  int directions_;
  std::vector<ActivationForm> functions_;
  Expr x_;
  Dim hidden_;
  std::optional<double> clip_;
};

Expr rnn(Operation& op) {
  const auto step = [](const Cell& cell, const States& states) -> States {
    return {cell.activate(0, cell.recur(states[0], 0, 1) + cell.input(0))};
  };
  return Recurrence(op, {1, 1, {"Tanh"}, step}).lower();
}

Expr gru(Operation& op) {
  const bool linear_first = op.flag("linear_before_reset");
  const auto step = [=](const Cell& cell, const States& states) -> States {
    const Expr h = states[0];
    const Expr all = cell.recur(h, 0, linear_first ? 3 : 2);
    const Expr update = cell.activate(0, cell.gates(all, 0) + cell.input(0));
    const Expr reset = cell.activate(0, cell.gates(all, 1) + cell.input(1));
    const Expr memory = linear_first ? reset * cell.gates(all, 2) : cell.recur(reset * h, 2, 1);
    const Expr candidate = cell.activate(1, memory + cell.input(2));
    return {(1 - update) * candidate + update * h};
  };
  return Recurrence(op, {3, 1, {"Sigmoid", "Tanh"}, step}).lower();
}

Expr lstm(Operation& op) {
  const bool coupled = op.flag("input_forget");
  const auto step = [=](const Cell& cell, const States& states) -> States {
    const Expr all = cell.recur(states[0], 0, 4);
    const auto sum = [&](int index) { return cell.gates(all, index) + cell.input(index); };
    // The gates are in the order input, output, forget, cell.
    const auto gate = [&](int index, Expr c) {
      const Expr x = sum(index);
      return cell.activate(
          0, cell.peepholes ? x + cell.gates(cell.body.local(*cell.peepholes), index) * c : x);
    };
    const Expr input = gate(0, states[1]);
    const Expr forget = coupled ? 1 - input : gate(2, states[1]);
    const Expr c = forget * states[1] + input * cell.activate(1, sum(3));
    return {gate(1, c) * cell.unclipped(2, c), c};
  };
  return Recurrence(op, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, step}).lower();
}

constexpr auto kOperators = std::to_array<Operator>({
    {"GRU", gru},
    {"LSTM", lstm},
    {"RNN", rnn},
});

}  // namespace

Family recurrent_operators() { return kOperators; }

}  // namespace plait::onnx
