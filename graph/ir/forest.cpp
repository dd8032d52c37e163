#include "graph/ir/forest.h"

#include <algorithm>

#include "base/fault.h"

namespace plait::ir {

std::int64_t check_forest(std::span<const Tree> trees, std::span<const Split> splits,
                          std::span<const std::int64_t> leaves, std::int64_t width) {
  const auto follows = [&](std::int64_t parent, std::int32_t child) {
    return child < 0 ? ~child < leaves[0] : child > parent && child < std::ssize(splits);
  };
  for (const auto [root, column] : trees) {
    if (!follows(-1, root) || column < 0 || column + leaves[1] > width)
      base::fail(base::Code::invalid_argument, "a tree's root or column is out of range");
  }
  std::int64_t features = 0;
  for (std::int64_t i = 0; i < std::ssize(splits); ++i) {
    const Split& split = splits[i];
    if (split.feature < 0 || !follows(i, split.yes) || !follows(i, split.no))
      base::fail(base::Code::invalid_argument, "split ", i, " has an index that is out of range");
    features = std::max(features, split.feature + std::int64_t{1});
  }
  return features;
}

void check_features(std::int64_t found, std::int64_t needed) {
  if (found >= needed) return;
  base::fail(base::Code::invalid_argument, "a row has ", found, " features, and the trees need ",
             needed);
}

}  // namespace plait::ir
