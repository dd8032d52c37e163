// Operators that run a subgraph.
#include <array>
#include <limits>

#include "graph/onnx/builder/regions.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

using Data = std::vector<OnnxValue>;

Data checked_outputs(Operation& op, Data results) {
  if (results.size() != op.output_count()) {
    reject("it has ", op.output_count(), " outputs, but its subgraph gives ", results.size());
  }
  return results;
}

Expr as_tensor(const OnnxValue& onnx_value, std::string_view role) {
  const auto* tensor = std::get_if<Expr>(&onnx_value);
  if (tensor == nullptr) reject(role, " must be a tensor, not ", describe(kind_of(onnx_value)));
  return *tensor;
}

/// Divides a step's results: the first `carried` go to the next step.
LoopState state_from(Expr go_on, std::span<const OnnxValue> results, std::size_t carried) {
  if (results.size() < carried) reject("its body has too few outputs");
  LoopState state{go_on, {results.begin(), results.begin() + static_cast<std::int64_t>(carried)}};
  for (const OnnxValue& onnx_value : results.subspan(carried)) {
    state.stacked.push_back(as_tensor(onnx_value, "a scan output"));
  }
  return state;
}

Data outputs_of(const LoopState& state) {
  Data results = state.carried;
  results.insert(results.end(), state.stacked.begin(), state.stacked.end());
  return results;
}

Data branch(Operation& op) {
  op.ignore("then_branch");
  op.ignore("else_branch");
  return choose(op.body(), op.input(0), [&](Body& body, bool taken) {
    return checked_outputs(op, op.subgraph(taken ? "then_branch" : "else_branch", body, {}));
  });
}

Data loop(Operation& op) {
  const std::vector<ValueMessage> declared = op.graph("body").inputs;
  if (declared.size() < 2) reject("its body has too few inputs");
  // Some exporters give the counter and the condition an axis.
  const auto as_declared = [&](Expr x, std::size_t index) {
    const auto& shape = declared[index].type.shape;
    return with_trailing_axes(x, shape && shape->size() == 1 ? 1 : 0);
  };
  const Expr limit = op.has_input(0)
                         ? op.input(0)
                         : size_value(op.builder(), std::numeric_limits<std::int64_t>::max());
  LoopState start{op.has_input(1) ? op.input(1) : truth(op.body(), true)};
  for (std::size_t i = 2; i < op.input_count(); ++i) start.carried.push_back(op.onnx_value(i));
  const auto step = [&](Body& body, const Dim& iteration, Data inputs) {
    inputs.insert(inputs.begin(), {as_declared(size_value(body.builder(), iteration), 0),
                                   as_declared(truth(body, true), 1)});
    const Data results = op.subgraph("body", body, inputs);
    if (results.empty()) reject("its body has no outputs");
    return state_from(as_tensor(results[0], "the condition"), std::span(results).subspan(1),
                      start.carried.size());
  };
  return checked_outputs(op, outputs_of(repeat(op.body(), limit, start, step)));
}

Expr layer(Expr x, int axis, const Dim& position) {
  return gather(x, size_value(x.builder(), position), axis);
}

/// An input or output of Scan.
struct Direction {
  std::int64_t axis = 0;
  bool backwards = false;
};

std::vector<Direction> directions(Operation& op, std::string_view axes_name,
                                  std::string_view directions_name, std::size_t count) {
  const Integers axes = op.integers(axes_name, Integers(count));
  const Integers backwards = op.integers(directions_name, Integers(count));
  if (axes.size() != count || backwards.size() != count) {
    reject("'", axes_name, "' and '", directions_name, "' must have ", count, " entries");
  }
  std::vector<Direction> result;
  for (std::size_t i = 0; i < count; ++i) result.push_back({axes[i], backwards[i] != 0});
  return result;
}

/// `inputs` are the states, then one tensor for each of `scanned`.
LoopState scan_along(Operation& op, Body& outer, const std::vector<Expr>& inputs,
                     const std::vector<Direction>& scanned) {
  const std::size_t states = inputs.size() - scanned.size();
  const Dim length = inputs[states].size(scanned[0].axis);
  for (std::size_t i = 1; i < scanned.size(); ++i) {
    outer.builder().require(need::equal(base::str("the length of its scan input ", i),
                                        inputs[states + i].size(scanned[i].axis), length));
  }
  const auto step = [&](Body& body, const Dim& iteration, Data values) {
    for (std::size_t i = 0; i < scanned.size(); ++i) {
      const Expr x = body.local(inputs[states + i]);
      values.emplace_back(layer(x, checked_axis(scanned[i].axis, x.rank()),
                                scanned[i].backwards ? length - 1 - iteration : iteration));
    }
    return state_from(truth(body, true), op.subgraph("body", body, values), states);
  };
  const LoopState start{truth(outer, true),
                        {inputs.begin(), inputs.begin() + static_cast<std::int64_t>(states)}};
  return repeat(outer, size_value(outer.builder(), length), start, step);
}

/// Opset 8's form, in which every input and output starts with a batch axis.
Data scan_batches(Operation& op, const std::vector<Expr>& inputs, std::size_t count) {
  const auto scanned = directions(op, "scan_input_axes", "directions", count);
  const Dim batch = inputs[0].size(0);
  for (const Expr input : inputs) op.require_axis("an input", input, 0, batch);
  const auto step = [&](Body& body, const Dim& iteration, const Data& /*carried*/) {
    std::vector<Expr> own;
    for (const Expr input : inputs) own.push_back(layer(body.local(input), 0, iteration));
    return state_from(truth(body, true), outputs_of(scan_along(op, body, own, scanned)), 0);
  };
  return outputs_of(
      repeat(op.body(), size_value(op.builder(), batch), {truth(op.body(), true)}, step));
}

Data scan(Operation& op) {
  op.ignore("body");
  std::vector<Expr> inputs;
  for (std::size_t i = op.opset() < 9 ? 1 : 0; i < op.input_count(); ++i) {
    inputs.push_back(op.input(i));
  }
  const std::int64_t count = op.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) reject("'num_scan_inputs' is out of range");
  if (op.opset() < 9) return checked_outputs(op, scan_batches(op, inputs, count));

  LoopState state = scan_along(op, op.body(), inputs,
                               directions(op, "scan_input_axes", "scan_input_directions", count));
  const auto placed =
      directions(op, "scan_output_axes", "scan_output_directions", state.stacked.size());
  for (std::size_t i = 0; i < placed.size(); ++i) {
    Expr& y = state.stacked[i];
    Integers perm = axis_range(1, y.rank());
    perm.insert(perm.begin() + checked_axis(placed[i].axis, y.rank()), 0);
    y = transpose(placed[i].backwards ? reversed(y, 0) : y, perm);
  }
  return checked_outputs(op, outputs_of(state));
}

Data map_sequence(Operation& op) {
  const Dim length = op.sequence(0).length();
  Data inputs;
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    const auto* sequence = std::get_if<Sequence>(&inputs.emplace_back(op.onnx_value(i)));
    if (sequence != nullptr)
      op.require(need::equal(base::str("the length of its input ", i), sequence->length(), length));
  }
  LoopState start{truth(op.body(), true)};
  for (const TypeMessage& type : op.graph("body").output_types) {
    start.carried.emplace_back(sequence_of(element_type(type.data_type), {}));
  }
  const auto step = [&](Body& body, const Dim& iteration, Data lists) {
    Data items;
    for (const OnnxValue& input : inputs) {
      OnnxValue& item = items.emplace_back(local(body, input));
      if (const auto* sequence = std::get_if<Sequence>(&item)) {
        item = item_at(body, *sequence, size_value(body.builder(), iteration));
      }
    }
    const Data results = op.subgraph("body", body, items);
    for (std::size_t i = 0; i < lists.size(); ++i) {
      lists[i] = inserted(body, std::get<Sequence>(lists[i]), as_tensor(results[i], "an item"), {});
    }
    return LoopState{truth(body, true), std::move(lists)};
  };
  return checked_outputs(op,
                         repeat(op.body(), size_value(op.builder(), length), start, step).carried);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
    {"SequenceMap", map_sequence},
});

}  // namespace

Family control_operators() { return kOperators; }

}  // namespace plait::onnx
