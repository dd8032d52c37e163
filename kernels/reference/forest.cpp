#include "graph/ir/forest.h"

#include <algorithm>
#include <cmath>

#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"

namespace plait::reference {
namespace {

template <class Row>
std::span<const Row> table(const ir::ConstView& operand) {
  return {static_cast<const Row*>(operand.data), static_cast<std::size_t>(operand.extents[0])};
}

std::int32_t outcome_of(double value, double threshold) {
  if (value < threshold) return ir::Split::kLess;
  if (value > threshold) return ir::Split::kGreater;
  return value == threshold ? ir::Split::kEqual : ir::Split::kNan;
}

}  // namespace

void forest(const ir::Call& call, const Checkpoint& checkpoint) {
  const ir::ConstView& x = call.inputs[0];
  const std::span trees = table<ir::Tree>(call.inputs[1]);
  const std::span splits = table<ir::Split>(call.inputs[2]);
  const ir::ConstView& leaves = call.inputs[4];
  const std::int64_t width = call.output.extents[1];
  ir::check_features(x.extents[1], ir::check_forest(trees, splits, leaves.extents, width));
  const std::string& combine = call.attrs.text("combine");
  const auto element = [](const ir::ConstView& tensor, std::int64_t index) {
    return ir::load_real(tensor.dtype, tensor.data, index);
  };
  for (std::int64_t row = 0; row < x.extents[0]; ++row) {
    checkpoint();
    std::vector<double> scores(width, ir::first_score(combine));
    for (auto [at, column] : trees) {
      while (at >= 0) {
        const ir::Split& split = splits[at];
        const std::int32_t outcome =
            outcome_of(element(x, row * x.extents[1] + split.feature), element(call.inputs[3], at));
        at = (split.outcomes & outcome) != 0 ? split.yes : split.no;
      }
      for (std::int64_t i = 0; i < leaves.extents[1]; ++i) {
        const double value = element(leaves, ~at * leaves.extents[1] + i);
        double& score = scores[column + i];
        score = combine == "add"   ? score + value
                : combine == "min" ? std::min(score, value)
                                   : std::max(score, value);
      }
    }
    store<double>(scores, call.output, row * width);
  }
}

}  // namespace plait::reference
