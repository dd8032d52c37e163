// RNN, GRU and LSTM: for each direction, one matmul over all the inputs, and then a `recurrence`.
#include <algorithm>
#include <array>
#include <cctype>

#include "graph/ir/recurrence.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

/// The attributes of each direction: `cell`, with the functions that the node gives it.
std::vector<ir::Attrs> with_functions(Operation& op, const ir::Attrs& cell, int directions) {
  const std::span defaults = ir::CellKind::of(cell).functions;
  const std::size_t needed = directions * defaults.size();
  const Names names = op.has("activations") ? op.texts("activations") : Names();
  if (op.has("activations") && names.size() < needed)
    reject("'activations' must have ", needed, " entries");
  std::array<std::vector<double>, 2> given;
  if (op.has("activation_alpha")) given[0] = op.reals("activation_alpha");
  if (op.has("activation_beta")) given[1] = op.reals("activation_beta");

  std::vector<ir::Attrs> cells(directions, cell);
  std::array<std::size_t, 2> taken{};
  const std::span known = ir::cell_functions();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto function = std::ranges::find_if(known, [&](const ir::CellFunction& each) {
      return std::ranges::equal(names[i], each.name,
                                [](unsigned char a, char b) { return std::tolower(a) == b; });
    });
    if (function == known.end()) refuse("activation '", names[i], "'");
    if (i >= needed || function->name == defaults[i % defaults.size()]) continue;
    ir::Attrs& attrs = cells[i / defaults.size()];
    const std::string key = ir::function_attribute(i % defaults.size());
    attrs.set({key, function->name});
    for (int p = 0; p < function->parameters; ++p) {
      if (taken[p] < given[p].size())
        attrs.set({key + (p == 0 ? "_alpha" : "_beta"), given[p][taken[p]++]});
    }
  }
  return cells;
}

/// The inputs as they are with layout 0.
class Recurrence {
 public:
  /// `weights` stand for W and R.
  Recurrence(Operation& op, ir::Attrs cell, std::array<Expr, 2> weights)
      : op_(op),
        weights_(weights),
        kind_(ir::CellKind::of(cell)),
        batch_first_(op.flag("layout")),
        direction_(op.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        x_(time_first(widened(op.input(0)))),
        hidden_(weights[1].size(-1)) {
    op.ignore("output_sequence");
    if (op.has("hidden_size"))
      op.require(need::equal("the hidden size of R", hidden_, op.integer("hidden_size")));
    if (op.has("clip")) cell.set({"clip", op.real("clip")});
    cells_ = with_functions(op, cell, directions_);
  }

  Expr lower() {
    const Dim length = x_.size(0);
    const Dim batch = x_.size(1);
    std::optional<Expr> lengths;
    if (op_.has_input(4)) lengths = reshape(cast(op_.input(4), DType::i64), {batch});
    std::vector<std::vector<Expr>> outputs(1 + kind_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const Expr all = run(direction, lengths);
      outputs[0].push_back(reshape(slice_axis(all, 0, 0, length), {length, 1, batch, hidden_}));
      for (int i = 0; i < kind_.states; ++i) {
        const Expr end = slice_axis(all, 0, length + i, 1);
        // As in ONNX Runtime; the specification leaves it open.
        outputs[1 + i].push_back(
            lengths ? select(less(lengths->scalar(0), reshape(*lengths, {batch, 1})), end,
                             end.scalar(0))
                    : end);
      }
    }
    const DType dtype = op_.input(0).dtype();
    for (std::size_t i = 1; i < outputs.size(); ++i) {
      op_.set_output(i, cast(time_first(concat(outputs[i], 0)), dtype));
    }
    const Expr y = concat(outputs[0], 1);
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

  Expr first_states(int direction) {
    const Shape shape{x_.size(1), hidden_};
    std::vector<Expr> states;
    for (int i = 0; i < kind_.states; ++i) {
      const Expr state = op_.has_input(5 + i) ? part(time_first(op_.input(5 + i)), direction, shape)
                                              : broadcast(x_.scalar(0), shape);
      states.push_back(reshape(state, joined({1}, shape)));
    }
    return concat(states, 0);
  }

  Expr run(int direction, std::optional<Expr> lengths) {
    const Dim width = hidden_ * kind_.gates;
    const Expr weights = swap_last_axes(part(weights_[0], direction, {width, x_.size(2)}));
    const Expr biases = op_.has_input(3) ? part(op_.input(3), direction, {width * 2})
                                         : broadcast(x_.scalar(0), {width * 2});
    std::vector operands{make(Op::matmul, {x_, weights}) + slice_axis(biases, 0, 0, width),
                         swap_last_axes(part(weights_[1], direction, {width, hidden_})),
                         slice_axis(biases, 0, width, width), first_states(direction)};
    if (lengths) operands.push_back(*lengths);
    if (kind_.states == 2 && op_.has_input(7))
      operands.push_back(part(op_.input(7), direction, {hidden_ * 3}));
    ir::Attrs attrs = cells_[direction];
    if (direction == 1 || direction_ == "reverse") attrs.set({"reverse", 1});
    return make(Op::recurrence, operands, attrs);
  }

  Operation& op_;
  std::array<Expr, 2> weights_;
  const ir::CellKind& kind_;
  bool batch_first_;
  std::string_view direction_;
  int directions_;
  Expr x_;
  Dim hidden_;
  std::vector<ir::Attrs> cells_;
};

Expr recur(Operation& op, ir::Attrs cell) {
  return Recurrence(op, std::move(cell), {op.input(1), op.input(2)}).lower();
}

Expr rnn(Operation& op) { return recur(op, {{"cell", "rnn"}}); }

Expr gru(Operation& op) {
  return recur(op, {{"cell", "gru"}, {"linear_first", op.flag("linear_before_reset")}});
}

ir::Attrs lstm_cell(Operation& op) {
  return {{"cell", "lstm"}, {"coupled", op.flag("input_forget")}};
}

Expr lstm(Operation& op) { return recur(op, lstm_cell(op)); }

/// Its inputs and states are not rounded, so a sequence's result does not depend on its batch.
Expr quantized_lstm(Operation& op) {
  const auto weights = [&](std::size_t index, std::size_t scale) {
    const Expr q = op.input(index);
    const auto by_column = [&](Expr x) {
      return reshape(cast(x, DType::f32), {x.size(0), 1, ir::product(x.shape_from(1))});
    };
    if (q.rank() != 3) reject("its weights must have 3 axes");
    return swap_last_axes((cast(q, DType::f32) - by_column(op.input(scale + 1))) *
                          by_column(op.input(scale)));
  };
  return Recurrence(op, lstm_cell(op), {weights(1, 8), weights(2, 10)}).lower();
}

constexpr auto kOperators = std::to_array<Operator>({
    {"GRU", gru},
    {"LSTM", lstm},
    {"RNN", rnn},
    {"com.microsoft.DynamicQuantizeLSTM", quantized_lstm},
});

}  // namespace

Family recurrent_operators() { return kOperators; }

}  // namespace plait::onnx
