// The strips that low-precision weights are packed into, and the walk of many rows over one.

#if defined(PLAIT_KERNELS_CPU_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_STRIPS_INL_H
#undef PLAIT_KERNELS_CPU_STRIPS_INL_H
#else
#define PLAIT_KERNELS_CPU_STRIPS_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/gemm/weight_only_gemm.h"
#include "kernels/cpu/simd/low_precision-inl.h"
#include "kernels/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

// Four sums are enough for a lone row to keep the multipliers busy.
inline constexpr int kStripVectors = 4;
inline constexpr std::int64_t kStripWidth = kStripVectors * kLanes;
/// The rows of a strip that are widened at a time. A panel of them stays in the nearest cache.
inline constexpr std::int64_t kStretch = 4096 / kPanelWidth;

// A strip of real weights is stored row after row. One of integers is stored block after block:
// the columns' scales, their zero points, and then their words, word after word. Bytes
// lie row after row.
inline std::int64_t block_head_bytes(const WeightOnlyLayout& layout) {
  return kStripWidth * (layout.real_zeros ? 8 : 5);
}

inline std::int64_t block_bytes(const WeightOnlyLayout& layout) {
  return block_head_bytes(layout) + layout.block_words * kStripWidth * 4;
}

inline std::int64_t strip_bytes(const WeightOnlyLayout& layout) {
  return layout.encoding <= Encoding::bf16 ? layout.size_k * kStripWidth * 2
                                           : layout.blocks * block_bytes(layout);
}

/// Some words of one block of a strip.
struct Span {
  HWY_INLINE Vector scale(int i) const { return load(head + i * kLanes); }
  HWY_INLINE Vector zero_point(int i) const {
    const float* zeros = head + kStripWidth;
    return real_zeros ? load(zeros + i * kLanes)
                      : load_widened(reinterpret_cast<const std::uint8_t*>(zeros) + i * kLanes);
  }

  /// Counted from the start of a column.
  Range words;
  const std::uint32_t* data;
  const float* head;
  bool real_zeros;
};

/// Adds scale × (products − zero_point × total) to a vector in memory.
HWY_INLINE void add_span(Vector products, float total, Vector scale, Vector zero_point,
                         float* sum) {
  store(hn::MulAdd(hn::NegMulAdd(zero_point, splat(total), products), scale, load(sum)), sum);
}

/// Calls `body(span)` for each part of `words` that lies in one block.
template <class Body>
HWY_INLINE void for_each_span(const WeightOnlyLayout& layout, const std::byte* strip, Range words,
                              const Body& body) {
  const std::int64_t size = layout.block_words;
  const std::int64_t head_bytes = block_head_bytes(layout);
  const std::int64_t bytes = block_bytes(layout);
  const std::byte* head = strip + words.begin / size * bytes;
  for (std::int64_t word = words.begin, skipped = word % size; word < words.end;
       head += bytes, skipped = 0) {
    const std::int64_t end = std::min(word - skipped + size, words.end);
    body(Span{{word, end},
              reinterpret_cast<const std::uint32_t*>(head + head_bytes) + skipped * kStripWidth,
              reinterpret_cast<const float*>(head),
              layout.real_zeros});
    word = end;
  }
}

/// Where vector `i` of row `k` of a widened stretch lies.
HWY_INLINE std::int64_t place_in_stretch(std::int64_t k, int i) {
  return (i / kTileVectors * kStretch + k) * kPanelWidth + i % kTileVectors * kLanes;
}

/// For each stretch calls `widen(size_k)`, and then `add(size_k, row, count, column)` for each
/// tile.
template <class Widen, class Add>
HWY_INLINE void for_each_stretch(const WeightOnlyLayout& layout, const std::byte* strip,
                                 std::int64_t rows, const Widen& widen, const Add& add) {
  const std::int64_t tiles = ceil_div(rows, kTileRows) * (kStripWidth / kPanelWidth);
  const std::int64_t bytes = strip_bytes(layout);
  for (std::int64_t k = 0; k < layout.size_k; k += kStretch) {
    const Range size_k{k, std::min(k + kStretch, layout.size_k)};
    widen(size_k);
    // Each tile fetches its share of the next stretch.
    std::int64_t ahead = bytes * size_k.end / layout.size_k;
    const std::int64_t share = ceil_div(bytes * size_k.size() / layout.size_k, tiles);
    for (std::int64_t column = 0; column < kStripWidth; column += kPanelWidth) {
      for_each_tile(rows, [&](std::int64_t row, std::int64_t count) HWY_ATTR {
        for (const std::int64_t last = ahead + share; ahead < last; ahead += 64)
          fetch(strip, ahead);
        add(size_k, row, count, column);
      });
    }
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
