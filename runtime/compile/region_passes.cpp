#include "runtime/compile/region_passes.h"

#include <utility>

#include "graph/ir/builder.h"

namespace plait::core {

void move_constants_into_regions(const ir::Graph& graph, ir::Node& node) {
  const bool is_loop = node.op == ir::Op::loop;
  const std::size_t carried = is_loop ? node.attrs.integer("carried") : 0;
  std::size_t next = is_loop ? 2 : 1;
  std::vector operands(node.inputs.begin(), node.inputs.begin() + static_cast<std::int64_t>(next));
  for (ir::Graph& region : node.regions) {
    const std::vector<ir::Port> ports = std::exchange(region.inputs, {});
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const ir::ValueId operand = node.inputs[next++];
      if (i >= carried && graph.is_constant(operand)) {
        region.values[ports[i].value] = graph.values[operand];
      } else {
        region.inputs.push_back(ports[i]);
        operands.push_back(operand);
      }
    }
  }
  node.inputs = std::move(operands);
}

std::vector<bool> leave_appends_to_host(ir::Node& loop) {
  ir::Graph& region = loop.regions[0];
  ir::Builder builder(region);
  builder.set_name(loop.name);
  std::vector<bool> appended(loop.attrs.integer("carried"));
  for (std::size_t i = 0; i < appended.size(); ++i) {
    ir::ValueId front = region.outputs[1 + i].value;
    std::vector<ir::ValueId> rows;
    while (const ir::Node* concat = region.producer(front, ir::Op::concat)) {
      if (concat->attrs.integer("axis") != 0) break;
      rows.insert(rows.begin(), concat->inputs.begin() + 1, concat->inputs.end());
      front = concat->inputs[0];
    }
    if (front != region.inputs[i].value || rows.empty()) continue;
    appended[i] = true;
    region.outputs[1 + i].value =
        rows.size() == 1 ? rows[0] : builder.add(ir::Op::concat, rows, {{"axis", 0}});
  }
  return appended;
}

}  // namespace plait::core
