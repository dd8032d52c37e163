#pragma once

#include <cstdint>

#include "kernels/cpu/range.h"

namespace plait::cpu {

/// A search along the middle axis of a dense array of [outer, terms, inner]. NaN comes first.
struct ArgMax {
  std::int64_t terms = 0;
  std::int64_t inner = 1;
  bool least = false;
  bool last = false;  ///< Among equals.
};

/// Computes the given elements of the [outer, inner] output.
void arg_max(const ArgMax& search, const float* input, std::int64_t* output, Range elements);

}  // namespace plait::cpu
