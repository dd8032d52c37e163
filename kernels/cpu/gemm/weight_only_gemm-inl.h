// Defines what weight_only_gemm.h declares. dispatch_low_precision.cpp reads this file once for
// each target.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/cpu/gemm/weight_only_gemm.h"
#include "kernels/cpu/simd/fields-inl.h"
#include "kernels/cpu/simd/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kPassRows = 128;
constexpr std::int64_t kStretchFloats = kStretch * kStripWidth * 5 / 4;

bool has_small_fields(const WeightOnlyLayout& layout) {
  return layout.encoding == Encoding::u2 || layout.encoding == Encoding::u4;
}

std::int64_t scratch_floats(const WeightOnlyLayout& layout, std::int64_t rows) {
  const std::int64_t divided = has_small_fields(layout) ? DividedRows(layout, nullptr).stride : 0;
  return kStretchFloats + std::min(rows, kPassRows) * (kStripWidth + divided);
}

void pack_strips(const WeightOnlyLayout& layout, const WeightOnlySource& source,
                 std::byte* packed) {
  const std::int64_t bytes = strip_bytes(layout);
  const std::int64_t zero_bytes = layout.real_zeros ? 4 : 1;
  const auto* zeros = static_cast<const std::byte*>(source.zeros);
  for (std::int64_t first = 0; first < layout.columns; first += kStripWidth, packed += bytes) {
    const std::int64_t width = std::min(kStripWidth, layout.columns - first);
    if (width < kStripWidth) std::memset(packed, 0, bytes);
    for (std::int64_t k = 0; layout.encoding <= Encoding::bf16 && k < layout.size_k; ++k) {
      std::memcpy(packed + k * kStripWidth * 2, source.weights + (k * layout.columns + first) * 2,
                  width * 2);
    }
    for (std::int64_t block = 0; block < layout.blocks; ++block) {
      std::byte* head = packed + block * block_bytes(layout);
      std::byte* words = head + block_head_bytes(layout);
      for (std::int64_t n = 0; n < width; ++n) {
        const std::int64_t index = (first + n) * layout.blocks + block;
        std::memcpy(head + n * 4, source.scales + index, 4);
        std::copy_n(zeros + index * zero_bytes, zero_bytes,
                    head + kStripWidth * 4 + n * zero_bytes);
        const std::byte* from = source.weights + index * layout.block_words * 4;
        if (layout.encoding == Encoding::u8) {
          for (std::int64_t k = 0; k < layout.block_words * 4; ++k)
            words[k * kStripWidth + n] = from[k];
          continue;
        }
        for (std::int64_t word = 0; word < layout.block_words; ++word)
          std::memcpy(words + (word * kStripWidth + n) * 4, from + word * 4, 4);
      }
    }
  }
}

// A decoder calls `use(k, i, weights)` for vector i of each row k of a strip, in order of k.

template <class T>
struct RealDecoder {
  template <class Use>
  static HWY_INLINE void run(const WeightOnlyLayout& /*layout*/, const std::byte* strip,
                             Range size_k, const Use& use) {
    const T* weights = reinterpret_cast<const T*>(strip) + size_k.begin * kStripWidth;
    HWY_UNROLL(1)
    for (std::int64_t k = size_k.begin; k < size_k.end; ++k, weights += kStripWidth) {
      fetch_ahead(weights, kStripWidth * 2);
      HWY_UNROLL(4)
      for (int i = 0; i < kStripVectors; ++i) use(k, i, load_widened(weights + i * kLanes));
    }
  }
};

struct ByteDecoder {
  /// `size_k` starts at a word.
  template <class Use>
  static HWY_INLINE void run(const WeightOnlyLayout& layout, const std::byte* strip, Range size_k,
                             const Use& use) {
    for_each_span(
        layout, strip, {size_k.begin / 4, ceil_div(size_k.end, 4)}, [&](const Span& span) HWY_ATTR {
          Vector scales[kStripVectors];
          Vector zeros[kStripVectors];
          HWY_UNROLL(4)
          for (int i = 0; i < kStripVectors; ++i) {
            scales[i] = span.scale(i);
            zeros[i] = span.zero_point(i);
          }
          const auto* quants = reinterpret_cast<const std::uint8_t*>(span.data);
          const std::int64_t end = std::min(span.words.end * 4, size_k.end);
          HWY_UNROLL(1)
          for (std::int64_t k = span.words.begin * 4; k < end; ++k, quants += kStripWidth) {
            fetch_ahead(quants, kStripWidth);
            HWY_UNROLL(4)
            for (int i = 0; i < kStripVectors; ++i)
              use(k, i, hn::Mul(hn::Sub(load_widened(quants + i * kLanes), zeros[i]), scales[i]));
          }
        });
  }
};

/// Few rows take each weight straight from the registers.
template <class Decoder, int Rows>
HWY_NOINLINE void sum_few_rows(const WeightOnlyLayout& layout, const float* left,
                               const std::byte* strip, float* sums) {
  const std::int64_t size_k = layout.size_k;
  Tile<Rows, kStripVectors> tile;
  tile.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/) HWY_ATTR { sum = zero(); });
  Decoder::run(layout, strip, {0, size_k}, [&](std::int64_t k, int i, Vector weights) HWY_ATTR {
    HWY_UNROLL(4)
    for (int row = 0; row < Rows; ++row) {
      tile.sums[row][i] = hn::MulAdd(splat(left[row * size_k + k]), weights, tile.sums[row][i]);
    }
  });
  tile.for_each([&](Vector& sum, int row, std::int64_t column)
                    HWY_ATTR { store(sum, sums + row * kStripWidth + column); });
}

template <int Rows>
HWY_NOINLINE void add_stretch(const float* left, std::int64_t stride, const float* panel,
                              std::int64_t size_k, float* sums) {
  Tile<Rows, kTileVectors> tile;
  tile.for_each([&](Vector& sum, int row, std::int64_t column)
                    HWY_ATTR { sum = load(sums + row * kStripWidth + column); });
  HWY_UNROLL(4)
  for (std::int64_t k = 0; k < size_k; ++k)
    tile.add_product(left + k, stride, panel + k * kPanelWidth);
  tile.for_each([&](Vector& sum, int row, std::int64_t column)
                    HWY_ATTR { store(sum, sums + row * kStripWidth + column); });
}

template <class Decoder>
void add_rows(const WeightOnlyLayout& layout, const std::byte* strip, const float* left,
              std::int64_t rows, float* panels, float* sums) {
  static constexpr auto kTiles = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&add_stretch<I + 1>...};
  }(std::make_integer_sequence<int, kTileRows>());
  if (rows == 1) return sum_few_rows<Decoder, 1>(layout, left, strip, sums);
  if (rows == 2) return sum_few_rows<Decoder, 2>(layout, left, strip, sums);
  for_each_stretch(
      layout, strip, rows,
      [&](Range size_k) HWY_ATTR {
        Decoder::run(layout, strip, size_k, [=](std::int64_t k, int i, Vector weights) HWY_ATTR {
          store(weights, panels + place_in_stretch(k - size_k.begin, i));
        });
      },
      [&](Range size_k, std::int64_t row, std::int64_t count, std::int64_t column) HWY_ATTR {
        kTiles[count - 1](left + row * layout.size_k + size_k.begin, layout.size_k,
                          panels + column * kStretch, size_k.size(),
                          sums + row * kStripWidth + column);
      });
}

/// The sums of a row and a strip of 2-bit or 4-bit fields, by the dequantised weights themselves.
/// The quick forms take the zero points off afterwards, which for infinity gives NaN.
HWY_NOINLINE void sum_dequantized(const WeightOnlyLayout& layout, const std::byte* strip,
                                  const float* row, float* sums) {
  const int bits = layout.encoding == Encoding::u2 ? 2 : 4;
  const std::int64_t fields = 32 / bits;
  const auto mask = hn::Set(kWords, (1U << bits) - 1);
  std::fill_n(sums, kStripWidth, 0.0F);
  for_each_span(
      layout, strip, {0, ceil_div(layout.size_k, fields)}, [&](const Span& span) HWY_ATTR {
        const std::int64_t end = std::min(span.words.end * fields, layout.size_k);
        for (std::int64_t k = span.words.begin * fields; k < end; ++k) {
          const std::uint32_t* words = span.data + (k / fields - span.words.begin) * kStripWidth;
          const int shift = static_cast<int>(k % fields) * bits;
          for (int i = 0; i < kStripVectors; ++i) {
            const auto quants =
                hn::And(hn::ShiftRightSame(hn::LoadU(kWords, words + i * kLanes), shift), mask);
            const Vector steps =
                hn::Sub(hn::ConvertTo(kFloats, hn::BitCast(kInts, quants)), span.zero_point(i));
            float* sum = sums + i * kLanes;
            store(hn::MulAdd(splat(row[k]), hn::Mul(steps, span.scale(i)), load(sum)), sum);
          }
        }
      });
}

bool are_finite(const float* sums) {
  Vector poison = zero();
  for (int i = 0; i < kStripVectors; ++i)
    poison = hn::MulAdd(load(sums + i * kLanes), zero(), poison);
  return hn::AllFalse(kFloats, hn::IsNaN(poison));
}

void multiply_weight_only(const WeightOnlyGemm& problem, Range all_rows, Range strips,
                          float* scratch) {
  const WeightOnlyLayout& layout = problem.layout;
  const auto add = layout.encoding == Encoding::f16    ? add_rows<RealDecoder<hwy::float16_t>>
                   : layout.encoding == Encoding::bf16 ? add_rows<RealDecoder<hwy::bfloat16_t>>
                                                       : add_rows<ByteDecoder>;
  float* const sums = scratch + kStretchFloats;
  const std::int64_t passes = ceil_div(all_rows.size(), kPassRows);
  for (std::int64_t pass = 0; pass < passes; ++pass) {
    const Range rows = all_rows.part(pass, passes);
    const float* left = problem.left + rows.begin * layout.size_k;
    const DividedRows divided(layout, sums + rows.size() * kStripWidth);
    if (has_small_fields(layout)) divide_rows(layout, problem.right, left, rows.size(), divided);
    for (std::int64_t index = strips.begin; index < strips.end; ++index) {
      const std::byte* strip = problem.right + index * strip_bytes(layout);
      std::fill_n(sums, rows.size() * kStripWidth, 0.0F);
      if (has_small_fields(layout)) {
        add_field_rows(layout, strip, divided, rows.size(), scratch, sums);
      } else if (layout.size_k > 0) {
        add(layout, strip, left, rows.size(), scratch, sums);
      }
      const std::int64_t column = index * kStripWidth;
      const std::int64_t width = std::min(kStripWidth, layout.columns - column);
      const std::int64_t offset = rows.begin * layout.columns + column;
      for (std::int64_t row = 0; row < rows.size(); ++row) {
        if (has_small_fields(layout) && !are_finite(sums + row * kStripWidth))
          sum_dequantized(layout, strip, left + row * layout.size_k, sums + row * kStripWidth);
        store_sums([&](std::int64_t i) HWY_ATTR { return load(sums + row * kStripWidth + i); },
                   problem.epilogue, problem.output, offset + row * layout.columns, column, width);
      }
      finish_sums(problem.epilogue, problem.output + offset, rows.size(), width, layout.columns);
    }
  }
}

std::int64_t panels_in_strip() { return kStripWidth / kPanelWidth; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(panels_in_strip);
HWY_EXPORT(strip_bytes);
HWY_EXPORT(pack_strips);
HWY_EXPORT(scratch_floats);
HWY_EXPORT(multiply_weight_only);

std::int64_t strip_panels() { return HWY_DYNAMIC_DISPATCH(panels_in_strip)(); }

std::int64_t packed_weight_only_bytes(const WeightOnlyLayout& layout) {
  return ceil_div(panel_count(layout.columns), strip_panels()) *
         HWY_DYNAMIC_DISPATCH(strip_bytes)(layout);
}

void pack_weight_only(const WeightOnlyLayout& layout, const WeightOnlySource& source,
                      std::byte* packed) {
  HWY_DYNAMIC_DISPATCH(pack_strips)(layout, source, packed);
}

std::int64_t weight_only_scratch_floats(const WeightOnlyLayout& layout, std::int64_t rows) {
  return HWY_DYNAMIC_DISPATCH(scratch_floats)(layout, rows);
}

void weight_only_gemm(const WeightOnlyGemm& problem, Range rows, Range strips, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_weight_only)(problem, rows, strips, scratch);
}

}  // namespace plait::cpu
#endif
