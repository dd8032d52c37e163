#include <array>

#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr branch(Operation& op) {
  const auto condition = op.builder().contents(op.input(0).id());
  if (!condition || condition->size() != 1 || !condition->front().is_constant()) {
    refuse("a condition that is known only at run time");
  }
  const bool holds = condition->front() != 0;
  op.ignore(holds ? "else_branch" : "then_branch");
  const std::vector<Expr> results = op.subgraph(holds ? "then_branch" : "else_branch");
  if (results.size() != op.output_count()) {
    reject("it has ", op.output_count(), " outputs, but its branch has ", results.size());
  }
  for (std::size_t i = 1; i < results.size(); ++i) op.set_output(i, results[i]);
  return results[0];
}

constexpr auto kOperators = std::to_array<Operator>({
    {"If", branch},
});

}  // namespace

Family control_operators() { return kOperators; }

}  // namespace plait::onnx
