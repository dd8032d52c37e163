#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/matrix.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// One head: output = softmax(scale × query × keyᵀ + bias) × value.
struct AttentionHead {
  MatrixView query;  ///< Queries × head size.
  MatrixView key;    ///< Keys × head size.
  MatrixView value;  ///< Keys × width.
  MatrixView bias;   ///< Queries × keys, with a stride of zero where it is broadcast; or no data.
  float scale = 1;
  float* output = nullptr;  ///< Queries × width, in dense rows.
  std::int64_t output_stride = 0;
  bool zero_nan = false;  ///< A softmax that is NaN counts as zeros.
  bool selects = false;   ///< A bias of -10³⁰ or less replaces its score, even one that is NaN.

  /// As in a decoder's step, where packing would cost more than it saves.
  bool takes_queries_singly() const {
    return query.rows <= 2 && query.column_stride == 1 && key.column_stride == 1 &&
           value.column_stride == 1;
  }
};

/// The floats of scratch memory that `attend` needs. It is linear in the number of keys: scores
/// exist for `panel_width()` queries at a time. It reads no data.
std::int64_t attention_scratch_size(const AttentionHead& head);

/// Computes the output's rows for `queries`, best cut at multiples of `panel_width()`. The last
/// keys are skipped where a bias of -10³⁰ or less hides them from a block of queries, and no result
/// can depend on them.
void attend(const AttentionHead& head, Range queries, float* scratch);

}  // namespace plait::cpu
