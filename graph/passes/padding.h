#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/passes/batch.h"

namespace plait::ir {

/// The proof that an item of a batch can run without the positions after the last that its mask
/// keeps: the outputs get the same bits, and no error is lost. It holds for a mask of zeros and
/// ones that keeps something, on a device whose attention skips hidden keys at the end, and whose
/// sums do not depend on zeros there.
struct Padding {
  /// The symbol that counts the positions. Ports have it only as their second axis.
  int length = 0;
  /// Which input is the mask, of the shape [items, positions].
  int mask = 0;
  /// No item may be cut to less than `shortest`, and no request be longer than `longest`.
  std::int64_t shortest = 0;
  std::int64_t longest = 0;
  /// By input: -1 if it has no positions. Otherwise the rows of the smallest table that its
  /// elements index, which must be checked, or 0 if there is none.
  std::vector<std::int64_t> table_rows;
  /// By output: whether it has positions, which are then not all computed.
  std::vector<bool> has_positions;
};

/// Outputs may have positions only with `skips_outputs`. It reads the constants' elements.
std::optional<Padding> find_padding(const Graph& graph, const Batch& batch, bool skips_outputs);

}  // namespace plait::ir
