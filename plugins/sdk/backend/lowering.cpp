#include "plugins/sdk/backend/lowering.h"

#include <algorithm>
#include <numeric>

#include "base/fault.h"

namespace plait::sdk {

Lowering::Lowering(ir::Graph graph)
    : graph_(std::move(graph)), uses_left_(graph_.use_counts()), roots_(graph_.values.size()) {
  std::iota(roots_.begin(), roots_.end(), 0);
}

void Lowering::alias(ir::ValueId view, ir::ValueId source) { roots_[view] = roots_[source]; }

ir::Bytes Lowering::take_constant(ir::ValueId id) {
  ir::Bytes& data = graph_.values[id].data;
  if (!data)
    base::fail(base::Code::internal, "value ", id, " is not a constant, or was taken too often");
  return --uses_left_[id] == 0 ? std::move(data) : data;
}

int elementwise_row_axes(const ir::Graph& graph, std::span<const ir::ValueId> inputs,
                         ir::ValueId output) {
  const int rank = graph.type(output).rank();
  int axes = rank;
  for (const ir::ValueId input : inputs) {
    if (!graph.is_constant(input)) continue;
    const ir::Shape& shape = graph.shape(input);
    const auto varying = std::ranges::find_if(shape, [](const ir::Dim& dim) { return dim != 1; });
    axes = std::min(axes, rank - static_cast<int>(shape.end() - varying));
  }
  return axes;
}

ir::Dim flops_of(const ir::Graph& graph, const ir::Node& node) {
  const ir::Shape& out = graph.shape(node.output);
  const auto in = [&](int index) { return std::span(graph.shape(node.inputs[index])); };
  switch (node.op) {
    case ir::Op::quantized_matmul:
    case ir::Op::packed_matmul:
    case ir::Op::matmul: return ir::product(out) * in(0).back() * 2;
    case ir::Op::conv: return ir::product(out) * ir::product(in(1).subspan(1)) * 2;
    case ir::Op::quantized_conv: return ir::product(out) * ir::product(in(2).subspan(1)) * 2;
    case ir::Op::recurrence: return ir::product(in(0)) * out.back() * 2;
    // A walk through a tree takes about as long as a hundred multiply-adds do.
    case ir::Op::forest: return out[0] * in(1)[0] * 200;
    case ir::Op::attention:
      return (ir::product(in(0)) + ir::product(out)) * in(1)[out.size() - 2] * 2;
    default: return 0;
  }
}

}  // namespace plait::sdk
