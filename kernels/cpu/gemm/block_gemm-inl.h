// Defines what block_gemm.h declares. dispatch_blocks.cpp reads this file once for each target.
//
// A block adds scale × step × (Σ quant·field − zero × Σ quant), whose bracket is exact.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "kernels/cpu/gemm/block_gemm.h"
#include "kernels/cpu/simd/low_precision-inl.h"
#include "kernels/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// A tile has an integer and a real sum for each row and vector, so it is narrower than a panel.
constexpr int kVectors = 2;
constexpr std::int64_t kWidth = kVectors * kLanes;
constexpr std::int64_t kStripsInPanel = kPanelWidth / kWidth;
constexpr int kRows = HWY_TARGET == HWY_AVX2 ? 4 : 6;

constexpr hn::Repartition<std::uint8_t, Floats> kFields;
constexpr hn::Repartition<std::int8_t, Floats> kQuants;
constexpr hn::Repartition<std::int16_t, Floats> kShorts;

/// A strip of `kWidth` columns is stored block after block: the scales, any zero points, and then
/// a word for each column, word after word. A word has four 8-bit fields, or eight 4-bit ones of
/// which the first four are the low halves of its bytes.
struct StripLayout {
  explicit StripLayout(const BlockLayout& layout)
      : scale_bytes(kWidth * (layout.half_scales ? 2 : 4)),
        head_bytes(scale_bytes + (layout.symmetric ? 0 : kWidth)),
        block_bytes(head_bytes + layout.blocks.size * layout.bits / 8 * kWidth),
        bytes(block_bytes * layout.blocks.count()) {}

  std::int64_t scale_bytes;
  std::int64_t head_bytes;
  std::int64_t block_bytes;
  std::int64_t bytes;
};

/// Moves a word's first four fields to the low halves of its bytes, and the others to the high.
std::uint32_t as_two_quads(std::uint32_t fields) {
  const auto spread = [](std::uint32_t four) {
    four = (four | four << 8) & 0x00ff00ffU;
    return (four | four << 4) & 0x0f0f0f0fU;
  };
  return spread(fields & 0xffffU) | spread(fields >> 16) << 4;
}

std::int64_t block_matrix_bytes(const BlockLayout& layout) {
  return ceil_div(layout.columns, kWidth) * StripLayout(layout).bytes;
}

void pack_block_strips(const BlockLayout& layout, const BlockMatrix& matrix, std::byte* packed) {
  const StripLayout strip(layout);
  const std::int64_t blocks = layout.blocks.count();
  const std::int64_t words = layout.blocks.size * layout.bits / 32;
  for (std::int64_t first = 0; first < layout.columns; first += kWidth, packed += strip.bytes) {
    const std::int64_t width = std::min(kWidth, layout.columns - first);
    if (width < kWidth) std::memset(packed, 0, strip.bytes);
    for (std::int64_t block = 0; block < blocks; ++block) {
      std::byte* head = packed + block * strip.block_bytes;
      for (std::int64_t n = 0; n < width; ++n) {
        const std::int64_t index = (first + n) * blocks + block;
        if (layout.half_scales) {
          const hwy::float16_t half = hwy::F16FromF32(matrix.scales[index]);
          std::memcpy(head + n * 2, &half, 2);
        } else {
          std::memcpy(head + n * 4, matrix.scales + index, 4);
        }
        if (!layout.symmetric) head[strip.scale_bytes + n] = std::byte{matrix.zeros[index]};
        for (std::int64_t word = 0; word < words; ++word) {
          std::uint32_t fields = 0;
          std::memcpy(&fields, matrix.fields + (index * words + word) * 4, 4);
          if (layout.bits == 4) fields = as_two_quads(fields);
          std::memcpy(head + strip.head_bytes + (word * kWidth + n) * 4, &fields, 4);
        }
      }
    }
  }
}

/// A rounded row has, block after block, its step, −Σ quant as i32, and its values as i8.
std::int64_t block_floats(Blocks blocks) { return 2 + blocks.size / 4; }

std::int64_t row_floats(Blocks blocks) {
  // The last vector of values may reach past its block.
  return blocks.count() * block_floats(blocks) + kLanes / 4;
}

/// Lane i of the result is all the lanes of vector i, combined. It spoils the vectors.
template <class Combine>
HWY_INLINE Ints combine_lanes(Ints (&vectors)[kLanes], const Combine& combine) {
  HWY_UNROLL(4)
  for (std::int64_t count = kLanes / 2; count > 0; count /= 2) {
    HWY_UNROLL(8)
    for (std::int64_t i = 0; i < count; ++i) {
      vectors[i] = combine(hn::ConcatEven(kInts, vectors[2 * i + 1], vectors[2 * i]),
                           hn::ConcatOdd(kInts, vectors[2 * i + 1], vectors[2 * i]));
    }
  }
  return vectors[0];
}

/// Rounds up to `kLanes` blocks, which begin at `x` and go to `to`. `size_of(i)` of each exist.
template <class SizeOf>
HWY_INLINE void round_blocks(Blocks blocks, std::int64_t count, const SizeOf& size_of,
                             const float* const* x, float* const* to) {
  const hn::Rebind<std::int8_t, Floats> tag;
  Ints partial[kLanes];
  for (std::int64_t i = 0; i < kLanes; ++i) {
    // As integers, NaN and infinity are larger than any number.
    Ints largest = hn::Zero(kInts);
    if (i < count) {
      for_each_vector(size_of(i), [&](std::int64_t k, auto lanes) HWY_ATTR {
        largest = hn::Max(largest, hn::BitCast(kInts, hn::Abs(lanes.load(x[i] + k))));
      });
    }
    partial[i] = largest;
  }
  const Ints largest =
      combine_lanes(partial, [](Ints a, Ints b) HWY_ATTR { return hn::Max(a, b); });
  const Vector step = hn::Div(hn::BitCast(kFloats, largest), splat(127));
  const auto is_usable = hn::Ge(step, splat(std::numeric_limits<float>::min()));
  std::array<float, kLanes> steps;
  std::array<float, kLanes> factors;
  store(step, steps.data());
  store(hn::IfThenElseZero(is_usable, hn::Div(splat(1), step)), factors.data());
  for (std::int64_t i = 0; i < count; ++i) {
    auto* quants = reinterpret_cast<std::int8_t*>(to[i] + 2);
    if (size_of(i) < blocks.size) std::memset(quants, 0, blocks.size);
    const Vector factor = splat(factors[i]);
    Ints sum = hn::Zero(kInts);
    for_each_vector(size_of(i), [&](std::int64_t k, auto lanes) HWY_ATTR {
      // The lowest bits of the sum are those of the nearest integer.
      const Vector shifter = splat(Rounding::kShifter);
      const Ints quant =
          hn::Sub(hn::BitCast(kInts, hn::MulAdd(lanes.load(x[i] + k), factor, shifter)),
                  hn::BitCast(kInts, shifter));
      sum = hn::Sub(sum, quant);
      hn::StoreU(hn::DemoteTo(tag, quant), tag, quants + k);
    });
    partial[i] = sum;
  }
  std::array<std::int32_t, kLanes> totals;
  hn::StoreU(combine_lanes(partial, [](Ints a, Ints b) HWY_ATTR { return hn::Add(a, b); }), kInts,
             totals.data());
  for (std::int64_t i = 0; i < count; ++i) {
    to[i][0] = steps[i];
    std::memcpy(to[i] + 1, &totals[i], 4);
  }
}

void round_each_row(Blocks blocks, const float* left, std::int64_t rows, float* rounded) {
  constexpr std::int64_t kUsualSize = 32;
  const bool is_usual = blocks.size == kUsualSize && blocks.size_k % kUsualSize == 0;
  const std::int64_t stride = row_floats(blocks);
  std::array<const float*, kLanes> from{};
  std::array<float*, kLanes> to{};
  std::array<std::int64_t, kLanes> sizes{};
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    float* block = rounded + row * stride;
    for (std::int64_t k = 0; k < blocks.size_k; k += blocks.size, block += block_floats(blocks)) {
      from[count] = left + row * blocks.size_k + k;
      to[count] = block;
      sizes[count] = std::min(blocks.size, blocks.size_k - k);
      if (++count < kLanes && (row + 1 < rows || k + blocks.size < blocks.size_k)) continue;
      if (is_usual) {
        round_blocks(
            blocks, count, [](std::int64_t) { return kUsualSize; }, from.data(), to.data());
      } else {
        round_blocks(
            blocks, count, [&](std::int64_t i) { return sizes[i]; }, from.data(), to.data());
      }
      count = 0;
    }
  }
}

struct BlockTile {
  const BlockLayout& layout;
  const StripLayout& strip;
  std::int64_t blocks;
  const std::byte* weights;
  const float* left;
  std::int64_t stride;
  /// The tile fetches from `ahead` bytes after the weights on, `pace` bytes at a time.
  std::int64_t ahead;
  std::int64_t pace;
  float* sums;
};

/// How often a tile fetches for every eight values: enough for their fields and their heads.
constexpr int fetches(int bits) { return static_cast<int>((bits + 5) * kWidth + 63) / 64; }

HWY_INLINE Ints splat_word(const float* from) { return hn::BitCast(kInts, splat(*from)); }

/// Calls `add(row, i, fields, quants)` for four values of each row, and four fields of each column.
template <int Rows, class Fields, class Add>
HWY_INLINE void for_each_quad(const std::array<const float*, Rows>& rows, std::int64_t at,
                              const Fields& fields_of, const Add& add) {
  hn::Vec<decltype(kFields)> fields[kVectors];
  HWY_UNROLL(2)
  for (int i = 0; i < kVectors; ++i) fields[i] = hn::BitCast(kFields, fields_of(i));
  HWY_UNROLL(8)
  for (int row = 0; row < Rows; ++row) {
    const auto quants = hn::BitCast(kQuants, splat_word(rows[row] + at));
    HWY_UNROLL(2)
    for (int i = 0; i < kVectors; ++i) add(row, i, fields[i], quants);
  }
}

template <int Bits, int Rows>
HWY_NOINLINE void multiply_tile(const BlockTile& tile) {
  const auto mask = hn::Set(kWords, 0x0f0f0f0fU);
  const bool half_scales = tile.layout.half_scales;
  const bool symmetric = tile.layout.symmetric;
  const std::int64_t quads = tile.layout.blocks.size / 4;
  const std::int64_t pace = tile.pace;
  std::int64_t ahead = tile.ahead;
  // Hidden from the compiler, which would derive each row's address from the last in every round.
  std::array<const float*, Rows> rows;
  for (int row = 0; row < Rows; ++row) {
    rows[row] = tile.left + row * tile.stride;
    asm("" : "+r"(rows[row]));
  }
  Tile<Rows, kVectors> sums;
  sums.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/) HWY_ATTR { sum = zero(); });
  const std::byte* head = tile.weights;
  for (std::int64_t start = 0; start < tile.blocks * (quads + 2);
       start += quads + 2, head += tile.strip.block_bytes) {
    const auto* words = reinterpret_cast<const std::uint32_t*>(head + tile.strip.head_bytes);
    const auto word = [&](int i) HWY_ATTR { return hn::LoadU(kWords, words + i * kLanes); };
    const auto low = [&](int i) HWY_ATTR { return hn::And(word(i), mask); };
    const auto high = [&](int i) HWY_ATTR { return hn::And(hn::ShiftRight<4>(word(i)), mask); };
    const auto fetch_some = [&]() HWY_ATTR {
      HWY_UNROLL(8)
      for (int i = 0; i < fetches(Bits); ++i, ahead += pace) fetch(tile.weights, ahead);
    };
    const auto for_each_dot = [](const auto& body) HWY_ATTR {
      HWY_UNROLL(16)
      for (int i = 0; i < Rows * kVectors; ++i) body(i / kVectors, i % kVectors);
    };
    Ints dots[Rows][kVectors];
    if (symmetric) {
      for_each_dot([&](int row, int i) HWY_ATTR {
        dots[row][i] = hn::ShiftLeft<Bits - 1>(splat_word(rows[row] + start + 1));
      });
    } else {
      const auto* zeros = reinterpret_cast<const std::uint8_t*>(head + tile.strip.scale_bytes);
      for_each_dot([&](int row, int i) HWY_ATTR {
        dots[row][i] =
            hn::Mul(load_bytes(zeros + i * kLanes, AllLanes()), splat_word(rows[row] + start + 1));
      });
    }
    const std::int64_t end = start + 2 + quads;
    if constexpr (!kQuadsSaturate) {
      const auto add = [&](int row, int i, auto fields, auto quants) HWY_ATTR {
        dots[row][i] = hn::SumOfMulQuadAccumulate(kInts, fields, quants, dots[row][i]);
      };
      HWY_UNROLL(1)
      for (std::int64_t at = start + 2; at < end; at += 2, words += kWidth) {
        fetch_some();
        if constexpr (Bits == 4) {
          for_each_quad<Rows>(rows, at, low, add);
          for_each_quad<Rows>(rows, at + 1, high, add);
        } else {
          for_each_quad<Rows>(rows, at, word, add);
          words += kWidth;
          for_each_quad<Rows>(rows, at + 1, word, add);
        }
      }
    } else {
      // The pairs of products of eight quads fit in 16 bits: 8 × 2 × 15 × 127. An 8-bit field
      // goes as its two halves.
      for (std::int64_t first = start + 2; first < end; first += 8) {
        const std::uint32_t* const first_words = words;
        HWY_UNROLL(2)
        for (int half = 0; half < Bits / 4; ++half) {
          hn::Vec<decltype(kShorts)> pairs[Rows][kVectors];
          for_each_dot([&](int row, int i) HWY_ATTR { pairs[row][i] = hn::Zero(kShorts); });
          const auto add = [&](int row, int i, auto fields, auto quants) HWY_ATTR {
            // Saturating, though nothing can, so that the compiler does not regroup and spill.
            pairs[row][i] = hn::SaturatedAdd(pairs[row][i],
                                             hn::SatWidenMulPairwiseAdd(kShorts, fields, quants));
          };
          const auto part = [&](int i) HWY_ATTR { return half == 0 ? low(i) : high(i); };
          words = first_words;
          HWY_UNROLL(1)
          for (std::int64_t at = first; at < std::min(first + 8, end); at += 2, words += kWidth) {
            if (half == 0) fetch_some();
            for_each_quad<Rows>(rows, at, part, add);
            if constexpr (Bits == 4) {
              for_each_quad<Rows>(rows, at + 1, high, add);
            } else {
              words += kWidth;
              for_each_quad<Rows>(rows, at + 1, part, add);
            }
          }
          const auto weight = hn::Set(kShorts, half == 0 ? 1 : 16);
          for_each_dot([&](int row, int i) HWY_ATTR {
            dots[row][i] =
                hn::Add(dots[row][i], hn::WidenMulPairwiseAdd(kInts, pairs[row][i], weight));
          });
        }
      }
    }
    Vector scales[kVectors];
    HWY_UNROLL(2)
    for (int i = 0; i < kVectors; ++i) {
      scales[i] = half_scales
                      ? load_widened(reinterpret_cast<const hwy::float16_t*>(head) + i * kLanes)
                      : load(reinterpret_cast<const float*>(head) + i * kLanes);
    }
    for_each_dot([&](int row, int i) HWY_ATTR {
      sums.sums[row][i] =
          hn::MulAdd(hn::ConvertTo(kFloats, dots[row][i]),
                     hn::Mul(scales[i], splat(rows[row][start])), sums.sums[row][i]);
    });
  }
  sums.for_each([&](Vector& sum, int row, std::int64_t column)
                    HWY_ATTR { store(sum, tile.sums + row * kWidth + column); });
}

/// The sums of a row and a strip by the dequantised weights themselves, for what is not finite.
HWY_NOINLINE void sum_dequantized(const BlockLayout& layout, const std::byte* weights,
                                  const float* row, float* sums) {
  const StripLayout strip(layout);
  std::fill_n(sums, kWidth, 0.0F);
  for (std::int64_t k = 0; k < layout.blocks.size_k; ++k) {
    const std::byte* head = weights + k / layout.blocks.size * strip.block_bytes;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(head);
    const auto field = static_cast<int>(k % layout.blocks.size);
    const auto* words = reinterpret_cast<const std::int32_t*>(head + strip.head_bytes) +
                        field * layout.bits / 32 * kWidth;
    const int shift = field % 4 * 8 + (layout.bits == 4 ? field & 4 : 0);
    for (std::int64_t n = 0; n < kWidth; n += kLanes) {
      const Ints fields = hn::And(hn::ShiftRightSame(hn::LoadU(kInts, words + n), shift),
                                  hn::Set(kInts, (1 << layout.bits) - 1));
      const Ints zeros = layout.symmetric ? hn::Set(kInts, 1 << (layout.bits - 1))
                                          : load_bytes(bytes + strip.scale_bytes + n, AllLanes());
      const Vector scales = layout.half_scales
                                ? load_widened(reinterpret_cast<const hwy::float16_t*>(head) + n)
                                : load(reinterpret_cast<const float*>(head) + n);
      const Vector weight = hn::Mul(hn::ConvertTo(kFloats, hn::Sub(fields, zeros)), scales);
      store(hn::MulAdd(splat(row[k]), weight, load(sums + n)), sums + n);
    }
  }
}

HWY_INLINE bool are_finite(const float* sums) {
  return hn::AllTrue(kFloats, hn::And(hn::IsFinite(load(sums)), hn::IsFinite(load(sums + kLanes))));
}

void multiply_blocks(const BlockGemm& problem, std::int64_t rows, Range panels) {
  static constexpr auto kTiles = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{std::array{&multiply_tile<4, I + 1>...},
                      std::array{&multiply_tile<8, I + 1>...}};
  }(std::make_integer_sequence<int, kRows>());
  // The activation is applied to this many strips at a time, while they are in the cache.
  constexpr std::int64_t kStripsAtOnce = 256 / kWidth;
  constexpr std::int64_t kLoneTileAhead = 4096;
  if (rows == 0) return;
  const BlockLayout& layout = problem.layout;
  const StripLayout strip(layout);
  const std::int64_t blocks = layout.blocks.count();
  const std::int64_t stride = row_floats(layout.blocks);
  const std::int64_t tiles = ceil_div(rows, kRows);
  const std::int64_t height = rows / tiles;
  const std::int64_t tall_rows = rows % tiles * (height + 1);
  // Each tile fetches its share of the next strip.
  const std::int64_t share = strip.bytes / tiles;
  const std::int64_t pace =
      ceil_div(strip.block_bytes, tiles * layout.blocks.size / 8 * fetches(layout.bits));
  const Range strips{panels.begin * kStripsInPanel,
                     std::min(panels.end * kStripsInPanel, ceil_div(layout.columns, kWidth))};
  HWY_ALIGN std::array<float, kRows * kWidth> sums;
  for (std::int64_t index = strips.begin, finished = index * kWidth; index < strips.end; ++index) {
    const std::byte* weights = problem.right + index * strip.bytes;
    const std::int64_t column = index * kWidth;
    const std::int64_t width = std::min(kWidth, layout.columns - column);
    std::int64_t ahead = tiles == 1 ? kLoneTileAhead : strip.bytes;
    for (std::int64_t first = 0; first < rows; ahead += share) {
      const std::int64_t count = first < tall_rows ? height + 1 : height;
      kTiles[layout.bits / 8][count - 1]({layout, strip, blocks, weights,
                                          problem.rounded + first * stride, stride, ahead, pace,
                                          sums.data()});
      for (float* own = sums.data(); own < sums.data() + count * kWidth; own += kWidth, ++first) {
        if (!are_finite(own))
          sum_dequantized(layout, weights, problem.left + first * layout.blocks.size_k, own);
        store_sums([&](std::int64_t i) HWY_ATTR { return load(own + i); }, problem.epilogue,
                   problem.output, first * layout.columns + column, column, width);
      }
    }
    if ((index + 1) % kStripsAtOnce != 0 && index + 1 < strips.end) continue;
    finish_sums(problem.epilogue, problem.output + finished, rows, column + width - finished,
                layout.columns);
    finished = column + width;
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(block_matrix_bytes);
HWY_EXPORT(pack_block_strips);
HWY_EXPORT(row_floats);
HWY_EXPORT(round_each_row);
HWY_EXPORT(multiply_blocks);

bool has_half_scales(const BlockMatrix& matrix) {
  return std::all_of(matrix.scales, matrix.scales + matrix.columns * matrix.blocks.count(),
                     [](float scale) { return hwy::F32FromF16(hwy::F16FromF32(scale)) == scale; });
}

bool is_symmetric(const BlockMatrix& matrix) {
  return std::all_of(matrix.zeros, matrix.zeros + matrix.columns * matrix.blocks.count(),
                     [&](std::uint8_t zero) { return zero == 1 << (matrix.bits - 1); });
}

std::int64_t packed_block_bytes(const BlockLayout& layout) {
  return HWY_DYNAMIC_DISPATCH(block_matrix_bytes)(layout);
}

void pack_blocks(const BlockLayout& layout, const BlockMatrix& matrix, std::byte* packed) {
  HWY_DYNAMIC_DISPATCH(pack_block_strips)(layout, matrix, packed);
}

std::int64_t rounded_row_floats(Blocks blocks) { return HWY_DYNAMIC_DISPATCH(row_floats)(blocks); }

void round_rows(Blocks blocks, const float* left, std::int64_t rows, float* rounded) {
  HWY_DYNAMIC_DISPATCH(round_each_row)(blocks, left, rows, rounded);
}

void block_gemm(const BlockGemm& problem, std::int64_t rows, Range panels) {
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(problem, rows, panels);
}

}  // namespace plait::cpu
#endif
