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
  if (const std::optional<bool> holds = outer.assumed(condition.id())) return branch(outer, *holds);
  Expr scalar = as_condition(condition);
  if (!decided(scalar)) {
    try {
      return choose_at_run_time(outer, scalar, branch);
    } catch (const base::Fault& fault) {
      try {
        scalar = outer.constant_value(scalar, "the condition");
      } catch (const base::Fault&) {
        // NOLINTNEXTLINE(*-exception-baseclass): no handler of failures may catch it.
        throw Diverges{condition, is_squeeze(outer, branch), fault};
      }
    }
  }
  return branch(outer, decided(scalar) == true);
}

std::vector<OnnxValue> fork(Body& outer, const Diverges& node,
                            const std::function<std::vector<OnnxValue>(Body&)>& rest) {
  // Each doubles the nodes after it.
  constexpr std::size_t kMostForks = 4;
  const Expr condition = as_condition(node.condition);
  const Branch one_way = [&](Body& body, bool taken) {
    body.assume(body.local(node.condition), taken);
    return rest(body);
  };
  try {
    if (outer.assumptions() < kMostForks) return choose_at_run_time(outer, condition, one_way);
  } catch (const base::Fault&) {
    if (!node.is_squeeze) throw;
  }
  if (!node.is_squeeze) base::fail(node.cause.code(), node.cause.what());
  const Dim holds = outer.sizes(cast(condition, DType::i64), Sign::never_negative)[0];
  outer.builder().require(need::that(holds, ir::Relation::equal, 1,
                                     "the axis that it squeezes must have size 1 inside a loop"));
  return one_way(outer, true);
}

}  // namespace plait::onnx
