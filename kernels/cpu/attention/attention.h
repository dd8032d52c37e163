#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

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

/// A head's keys or values in a paged cache: those rows of the pool, and then all that are added.
struct PagedRows {
  enum class Type : std::uint8_t { f32, f16, bf16 };

  Type type = Type::f32;
  /// None is negative.
  std::span<const std::int32_t> slots;
  /// The head's start in the first row of each.
  const std::byte* pool = nullptr;
  const std::byte* added = nullptr;
  std::int64_t row_bytes = 0;
};

/// Copies as many as `shape` has into dense rows of f32.
void gather_rows(const PagedRows& from, const MatrixView& shape, float* to);

/// The most heads that `attend_pages` takes.
inline constexpr std::int64_t kHeadsAtOnce = 4;

/// For heads that each have one dense query, and all have those keys and values, which are read
/// where they are. Their `key` and `value` give only the sizes. `scratch` has a float for each head
/// and key. No head's bits depend on the others.
void attend_pages(std::span<const AttentionHead> heads, const PagedRows& keys,
                  const PagedRows& values, float* scratch);

}  // namespace plait::cpu
