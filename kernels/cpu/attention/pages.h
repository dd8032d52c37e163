// Attention over a paged KV cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/gemm/matrix.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// Keys or values: those rows of the pool, and then all that are added. A row has every head.
struct PagedRows {
  enum class Type : std::uint8_t { f32, f16, bf16 };

  Type type = Type::f32;
  /// None is negative.
  std::span<const std::int32_t> slots;
  const std::byte* pool = nullptr;
  const std::byte* added = nullptr;
  std::int64_t row_bytes = 0;
};

/// Copies the head that starts at that element of each row into dense rows of f32, of `shape`.
void gather_head(const PagedRows& from, std::int64_t start, const MatrixView& shape, float* to);

/// A decoder's step, with one query for each head. It goes through the keys in spans, for all heads
/// at once, so that memory is read in order and once. No bit depends on how the work is shared out.
struct OneQuery {
  static constexpr std::int64_t kSpanKeys = 32;

  struct Head {
    const float* query = nullptr;
    /// May be null.
    const float* bias = nullptr;
    float* output = nullptr;
    /// In a row, in elements.
    std::int64_t key_start = 0;
    std::int64_t value_start = 0;
  };

  std::int64_t spans() const { return ceil_div(key_count, kSpanKeys); }
  /// What a span leaves for a head: the weighted sum of its values, its highest score, and the sum
  /// of its weights, which are relative to that score.
  std::int64_t partial_size() const { return round_up(width + 2, 16); }
  float* partial(std::int64_t span, std::int64_t head) const {
    return partials + (span * std::ssize(heads) + head) * partial_size();
  }

  std::span<const Head> heads;
  PagedRows keys;
  PagedRows values;
  std::int64_t key_count = 0;
  std::int64_t head_size = 0;
  std::int64_t width = 0;
  std::int64_t bias_stride = 0;
  // As in `AttentionHead`.
  float scale = 1;
  bool zero_nan = false;
  bool selects = false;
  /// Scratch memory, for each span and head.
  float* partials = nullptr;
};

void attend_spans(const OneQuery& step, Range spans, Range heads);
/// Once all spans are done: writes the outputs.
void join_spans(const OneQuery& step, Range heads);

}  // namespace plait::cpu
