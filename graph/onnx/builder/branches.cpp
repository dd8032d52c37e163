#include <array>

#include "graph/onnx/builder/region_types.h"
#include "graph/onnx/builder/regions.h"

namespace plait::onnx {
namespace {

/// Whether the branches are PyTorch's for a squeeze: one drops an axis, and the other does nothing.
bool is_squeeze(Body& outer, const Branch& branch) {
  Body idle(&outer);
  Body active(&outer);
  const std::vector<OnnxValue> kept = branch(idle, false);
  const std::vector<OnnxValue> squeezed = branch(active, true);
  return idle.builder().graph().nodes.empty() && kept.size() == 1 && squeezed.size() == 1 &&
         kind_of(squeezed[0]).form == ir::Form::tensor &&
         kind_of(squeezed[0]).rank + 1 == kind_of(kept[0]).rank;
}

std::vector<OnnxValue> choose_at_run_time(Body& outer, Expr condition, const Branch& branch) {
  std::array<Body, 2> regions{Body(&outer), Body(&outer)};
  const std::array results{branch(regions[0], true), branch(regions[1], false)};
  const std::vector<Kind> kinds = common_kinds(kinds_of(results[0]), results[1]);

  std::vector<OpenType> types;
  std::vector<ir::ValueId> operands{condition.id()};
  std::vector<ir::Graph> graphs;
  for (std::size_t side = 0; side < regions.size(); ++side) {
    Body& region = regions[side];
    const std::vector<Expr> parts = all_parts(region, results[side], kinds);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      region.builder().output({}, parts[i].id());
      if (side == 0) types.push_back(seen_from_outside(region, parts[i]));
      widen(types[i], seen_from_outside(region, parts[i]));
    }
    operands.insert(operands.end(), region.captured().begin(), region.captured().end());
    graphs.push_back(region.take_graph());
  }
  const ir::ValueId node = outer.builder().add(Op::branch, operands, {}, std::move(graphs));
  return assemble_all(kinds, add_results(outer, node, types));
}

}  // namespace

std::vector<OnnxValue> choose(Body& outer, Expr condition, const Branch& branch) {
  condition = as_condition(condition);
  if (!decided(condition)) {
    try {
      return choose_at_run_time(outer, condition, branch);
    } catch (const base::Fault& fault) {
      try {
        condition = outer.constant_value(condition, "the condition");
      } catch (const base::Fault&) {
        // NOLINTNEXTLINE(*-catch-by-reference): the first fault names the cause.
        if (!is_squeeze(outer, branch)) throw fault;
        const Dim holds = outer.sizes(cast(condition, DType::i64), Sign::never_negative)[0];
        outer.builder().require(
            need::that(holds, ir::Relation::equal, 1,
                       "the axis that it squeezes must have size 1 inside a loop"));
        return branch(outer, true);
      }
    }
  }
  return branch(outer, decided(condition) == true);
}

}  // namespace plait::onnx
