// Sums 8-bit rows times a strip of 4-bit fields, in integers. A block's scales and zero point are
// applied as scale × (step × Σ quant·field − zero × step × Σ quant).

#if defined(PLAIT_KERNELS_CPU_NIBBLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_NIBBLES_INL_H
#undef PLAIT_KERNELS_CPU_NIBBLES_INL_H
#else
#define PLAIT_KERNELS_CPU_NIBBLES_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "kernels/cpu/simd/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// Moves a word's first four fields to the low halves of its bytes, and the others to the high.
inline std::uint32_t as_two_quads(std::uint32_t fields) {
  const auto spread = [](std::uint32_t four) {
    four = (four | four << 8) & 0x00ff00ffU;
    return (four | four << 4) & 0x0f0f0f0fU;
  };
  return spread(fields & 0xffffU) | spread(fields >> 16) << 4;
}

/// Rows of the left operand. Each block has its step, step × Σ quant, and then its quantised values
/// as i8.
struct RoundedRows {
  RoundedRows(const WeightOnlyLayout& layout, float* memory)
      : data(memory),
        block_floats(2 + layout.block_words * 2),
        // The last vector of quantised values may reach past its block.
        stride(layout.blocks * block_floats + kLanes / 4) {}

  float* data;
  std::int64_t block_floats;
  std::int64_t stride;
};

inline void round_rows(const WeightOnlyLayout& layout, const float* left, std::int64_t rows,
                       const RoundedRows& to) {
  const hn::Rebind<std::int8_t, Floats> tag;
  const std::int64_t size = layout.block_words * 8;
  for (std::int64_t row = 0; row < rows; ++row) {
    float* head = to.data + row * to.stride;
    for (std::int64_t block = 0; block < layout.blocks; ++block, head += to.block_floats) {
      const std::int64_t first = std::min(block * size, layout.size_k);
      const std::int64_t count = std::min(size, layout.size_k - first);
      const float* x = left + row * layout.size_k + first;
      Vector largest = zero();
      // NaN if any element is not finite, and otherwise 0.
      Vector poison = zero();
      for_each_vector(count, [&](std::int64_t i, auto lanes) HWY_ATTR {
        largest = hn::Max(largest, hn::Abs(lanes.load(x + i)));
        poison = hn::MulAdd(lanes.load(x + i), zero(), poison);
      });
      const float step = (hn::ReduceMax(kFloats, largest) + hn::ReduceSum(kFloats, poison)) / 127;
      auto* quants = reinterpret_cast<std::int8_t*>(head + 2);
      Ints sum = hn::Zero(kInts);
      const bool is_usable = step >= std::numeric_limits<float>::min();
      if (count < size || !is_usable) std::memset(quants, 0, size);
      const Vector factor = splat(is_usable ? 1 / step : 0);
      for_each_vector(is_usable ? count : 0, [&](std::int64_t i, auto lanes) HWY_ATTR {
        const Ints quant = hn::NearestInt(hn::Mul(lanes.load(x + i), factor));
        sum = hn::Add(sum, quant);
        hn::StoreU(hn::DemoteTo(tag, quant), tag, quants + i);
      });
      head[0] = step;
      head[1] = step * static_cast<float>(hn::ReduceSum(kInts, sum));
    }
  }
}

/// Adds to `sums` the products of `Rows` rows and `Vectors` vectors of the strip from `column` on.
template <int Rows, int Vectors>
HWY_NOINLINE void add_nibble_tile(const WeightOnlyLayout& layout, const std::byte* strip,
                                  std::int64_t column, const float* left, std::int64_t stride,
                                  float* sums) {
  // The pairs of products of this many words fit in 16 bits: 4 × 4 × 15 × 127.
  constexpr std::int64_t kWordsAtOnce = 4;
  const hn::Repartition<std::uint8_t, Floats> bytes;
  const hn::Repartition<std::int16_t, Floats> shorts;
  const auto mask = hn::Set(kWords, 0x0f0f0f0fU);
  const std::int64_t words = layout.block_words;
  const std::int64_t head_bytes = block_head_bytes(layout);
  const std::int64_t block_size = block_bytes(layout);
  for (std::int64_t block = 0; block < layout.blocks;
       ++block, strip += block_size, left += 2 + 2 * words) {
    const Span span{{}, nullptr, reinterpret_cast<const float*>(strip), false};
    const auto* data = reinterpret_cast<const std::uint32_t*>(strip + head_bytes) + column;
    for (std::int64_t first = 0; first < words; first += kWordsAtOnce) {
      hn::Vec<decltype(shorts)> pairs[Rows][Vectors];
      HWY_UNROLL(32)
      for (int i = 0; i < Rows * Vectors; ++i) pairs[i / Vectors][i % Vectors] = hn::Zero(shorts);
      const std::int64_t end = std::min(first + kWordsAtOnce, words);
      HWY_UNROLL(1)
      for (std::int64_t word = first; word < end; ++word, data += kStripWidth) {
        fetch_ahead(data, Vectors * kLanes * (Rows == 1 ? 5 : 4));
        HWY_UNROLL(2)
        for (int half = 0; half < 2; ++half) {
          hn::Vec<decltype(bytes)> fields[Vectors];
          HWY_UNROLL(4)
          for (int i = 0; i < Vectors; ++i) {
            const auto both = hn::LoadU(kWords, data + i * kLanes);
            fields[i] =
                hn::BitCast(bytes, hn::And(half == 0 ? both : hn::ShiftRight<4>(both), mask));
          }
          HWY_UNROLL(8)
          for (int row = 0; row < Rows; ++row) {
            std::int32_t quad = 0;
            std::memcpy(&quad, left + row * stride + 2 + 2 * word + half, sizeof quad);
            const auto quants =
                hn::BitCast(hn::Repartition<std::int8_t, Floats>(), hn::Set(kInts, quad));
            HWY_UNROLL(4)
            for (int i = 0; i < Vectors; ++i) {
              // Saturating, though nothing can, so that the compiler does not regroup and spill.
              pairs[row][i] = hn::SaturatedAdd(
                  pairs[row][i], hn::SatWidenMulPairwiseAdd(shorts, fields[i], quants));
            }
          }
        }
      }
      HWY_UNROLL(4)
      for (int i = 0; i < Vectors; ++i) {
        const auto place = static_cast<int>(column / kLanes) + i;
        const Vector scale = span.scale(place);
        const Vector point = first == 0 ? span.zero_point(place) : zero();
        HWY_UNROLL(8)
        for (int row = 0; row < Rows; ++row) {
          const Ints dot = hn::WidenMulPairwiseAdd(kInts, pairs[row][i], hn::Set(shorts, 1));
          add_span(hn::Mul(hn::ConvertTo(kFloats, dot), splat(left[row * stride])),
                   left[row * stride + 1], scale, point,
                   sums + row * kStripWidth + column + i * kLanes);
        }
      }
    }
  }
}

inline void add_nibble_rows(const WeightOnlyLayout& layout, const std::byte* strip,
                            const RoundedRows& left, std::int64_t rows, float* sums) {
  // These leave registers for the fields, the mask and a row's quantised values.
  constexpr int kRows = 5;
  static constexpr auto kTiles = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&add_nibble_tile < I + 1, I < 2 ? kStripVectors : kTileVectors > ...};
  }(std::make_integer_sequence<int, kRows>());
  const std::int64_t tiles = ceil_div(rows, kRows);
  for (std::int64_t tile = 0; tile < tiles; ++tile) {
    const Range own = Range{0, rows}.part(tile, tiles);
    const std::int64_t width = own.size() <= 2 ? kStripWidth : kPanelWidth;
    for (std::int64_t column = 0; column < kStripWidth; column += width) {
      kTiles[own.size() - 1](layout, strip, column, left.data + own.begin * left.stride,
                             left.stride, sums + own.begin * kStripWidth);
    }
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
