// Sums rows times a strip of 2-bit or 4-bit fields, at three instructions for a vector of weights.
//
// A field is masked and converted where it lies in its half of a word, and the row is divided by
// that power of two beforehand. The scale and the zero point are applied once for each span, as
// scale × (Σ x·field − zero × Σ x). Spans end with each stretch, so that little cancels.

#if defined(PLAIT_KERNELS_CPU_FIELDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_FIELDS_INL_H
#undef PLAIT_KERNELS_CPU_FIELDS_INL_H
#else
#define PLAIT_KERNELS_CPU_FIELDS_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "kernels/cpu/simd/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// Rows of the left operand. Each has its divided elements, padded to whole words, and then a float
/// for each word, which is Σ x where a span starts.
struct DividedRows {
  DividedRows(const WeightOnlyLayout& layout, float* memory)
      : data(memory),
        fields(layout.encoding == Encoding::u2 ? 16 : 8),
        words(ceil_div(layout.size_k, fields)),
        stride(words * (fields + 1)) {}

  float* elements(std::int64_t row) const { return data + row * stride; }
  float* totals(std::int64_t row) const { return elements(row) + words * fields; }
  Range words_of(Range size_k) const {
    return {size_k.begin / fields, ceil_div(size_k.end, fields)};
  }

  float* data;
  std::int64_t fields;
  std::int64_t words;
  std::int64_t stride;
};

inline void divide_rows(const WeightOnlyLayout& layout, const std::byte* strip, const float* left,
                        std::int64_t rows, const DividedRows& to) {
  std::array<float, 16> factors{};
  for (int i = 0; i < 16; ++i) factors[i] = 1 / static_cast<float>(1 << (i * 32 / to.fields % 16));
  for (std::int64_t row = 0; row < rows; ++row) {
    float* x = to.elements(row);
    std::fill(std::copy_n(left + row * layout.size_k, layout.size_k, x), to.totals(row), 0.0F);
    for (std::int64_t k = 0; k < layout.size_k; k += kStretch) {
      for_each_span(layout, strip, to.words_of({k, std::min(k + kStretch, layout.size_k)}),
                    [&](const Span& span) HWY_ATTR {
                      float* start = x + span.words.begin * to.fields;
                      Vector total = zero();
                      for_each_vector(
                          span.words.size() * to.fields, [&](std::int64_t i, auto lanes) HWY_ATTR {
                            const Vector value = lanes.load(start + i);
                            total = hn::Add(total, value);
                            lanes.store(hn::Mul(value, load(&factors[i % 16])), start + i);
                          });
                      to.totals(row)[span.words.begin] = hn::ReduceSum(kFloats, total);
                    });
    }
  }
}

/// Calls `use(k, i, fields)` for vector i of each row k of the span, in order of k.
template <int Bits, class Use>
HWY_INLINE void for_each_field(const Span& span, const Use& use) {
  const std::uint32_t* data = span.data;
  HWY_UNROLL(1)
  for (std::int64_t word = span.words.begin; word < span.words.end; ++word, data += kStripWidth) {
    fetch_ahead(data, kStripWidth * 5);
    hn::Vec<decltype(kWords)> halves[kStripVectors];
    HWY_UNROLL(16)
    for (int bit = 0; bit < 32; bit += Bits) {
      const auto mask = hn::Set(kWords, ((1U << Bits) - 1) << bit % 16);
      HWY_UNROLL(4)
      for (int i = 0; i < kStripVectors; ++i) {
        if (bit == 0) halves[i] = hn::LoadU(kWords, data + i * kLanes);
        if (bit == 16) halves[i] = hn::ShiftRight<16>(halves[i]);
        use(word * (32 / Bits) + bit / Bits, i,
            hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::And(halves[i], mask))));
      }
    }
  }
}

template <int Bits, int Rows>
HWY_NOINLINE void add_few_field_rows(const WeightOnlyLayout& layout, const std::byte* strip,
                                     DividedRows left, float* sums) {
  constexpr std::int64_t kStretchWords = kStretch * Bits / 32;
  for (std::int64_t word = 0; word < left.words; word += kStretchWords) {
    for_each_span(layout, strip, {word, std::min(word + kStretchWords, left.words)},
                  [&](const Span& span) HWY_ATTR {
                    Tile<Rows, kStripVectors> tile;
                    tile.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/)
                                      HWY_ATTR { sum = zero(); });
                    for_each_field<Bits>(span, [&](std::int64_t k, int i, Vector fields) HWY_ATTR {
                      HWY_UNROLL(4)
                      for (int row = 0; row < Rows; ++row)
                        tile.sums[row][i] =
                            hn::MulAdd(splat(left.elements(row)[k]), fields, tile.sums[row][i]);
                    });
                    tile.for_each([&](Vector& sum, int row, std::int64_t column) HWY_ATTR {
                      const auto i = static_cast<int>(column / kLanes);
                      add_span(sum, left.totals(row)[span.words.begin], span.scale(i),
                               span.zero_point(i), sums + row * kStripWidth + column);
                    });
                  });
  }
}

/// A stretch of a strip, as floats.
struct WidenedFields {
  /// For each span, in words: where it starts, and then where the last one ends.
  std::array<std::int64_t, kStretch / 8 + 1> starts;
  std::int64_t spans = 0;
  float* panels = nullptr;
  /// For each span, the scales and then the zero points.
  float* heads = nullptr;
};

template <int Bits>
HWY_NOINLINE void widen_fields(const WeightOnlyLayout& layout, const std::byte* strip, Range words,
                               WidenedFields& to) {
  float* const panels = to.panels;
  to.spans = 0;
  for_each_span(layout, strip, words, [&](const Span& span) HWY_ATTR {
    float* head = to.heads + to.spans * 2 * kStripWidth;
    for (int i = 0; i < kStripVectors; ++i) {
      store(span.scale(i), head + i * kLanes);
      store(span.zero_point(i), head + kStripWidth + i * kLanes);
    }
    to.starts[to.spans++] = span.words.begin;
    for_each_field<Bits>(span, [&](std::int64_t k, int i, Vector fields) HWY_ATTR {
      store(fields, panels + place_in_stretch(k - words.begin * (32 / Bits), i));
    });
  });
  to.starts[to.spans] = words.end;
}

template <int Rows>
HWY_NOINLINE void add_field_tile(const DividedRows& left, std::int64_t first,
                                 const WidenedFields& right, std::int64_t column, float* sums) {
  const std::int64_t stride = left.stride;
  const float* x = left.elements(first) + right.starts[0] * left.fields;
  const float* panel = right.panels + column * kStretch;
  const float* head = right.heads + column;
  for (std::int64_t span = 0; span < right.spans; ++span, head += 2 * kStripWidth) {
    Tile<Rows, kTileVectors> tile;
    tile.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/) HWY_ATTR { sum = zero(); });
    const float* totals = left.totals(first) + right.starts[span];
    HWY_UNROLL(1)
    for (std::int64_t rounds = (right.starts[span + 1] - right.starts[span]) * left.fields / 4;
         rounds > 0; --rounds) {
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i, ++x, panel += kPanelWidth) tile.add_product(x, stride, panel);
    }
    tile.for_each([&](Vector& sum, int row, std::int64_t i) HWY_ATTR {
      add_span(sum, totals[row * stride], load(head + i), load(head + kStripWidth + i),
               sums + row * kStripWidth + i);
    });
  }
}

/// `scratch` has room for a stretch and a quarter.
inline void add_field_rows(const WeightOnlyLayout& layout, const std::byte* strip,
                           const DividedRows& left, std::int64_t rows, float* scratch,
                           float* sums) {
  static constexpr auto kTiles = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&add_field_tile<I + 1>...};
  }(std::make_integer_sequence<int, kTileRows>());
  const bool nibbles = layout.encoding == Encoding::u4;
  if (rows == 1)
    return (nibbles ? add_few_field_rows<4, 1> : add_few_field_rows<2, 1>)(layout, strip, left,
                                                                           sums);
  if (rows <= 4 && nibbles) {
    add_few_field_rows<4, 2>(layout, strip, left, sums);
    if (rows > 2)
      add_field_rows(layout, strip, {layout, left.elements(2)}, rows - 2, scratch,
                     sums + 2 * kStripWidth);
    return;
  }
  WidenedFields right{.panels = scratch, .heads = scratch + kStretch * kStripWidth};
  for_each_stretch(
      layout, strip, rows,
      [&](Range size_k) HWY_ATTR {
        (nibbles ? widen_fields<4> : widen_fields<2>)(layout, strip, left.words_of(size_k), right);
      },
      [&](Range /*size_k*/, std::int64_t row, std::int64_t count, std::int64_t column) HWY_ATTR {
        kTiles[count - 1](left, row, right, column, sums + row * kStripWidth + column);
      });
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
