// Defines what integer_gemm.h declares. dispatch_integer.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "kernels/cpu/gemm/integer_gemm.h"
#include "kernels/cpu/simd/low_precision-inl.h"
#include "kernels/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Without VNNI, x86 adds two products of bytes in 16 bits, and saturates. SSE2 takes Highway's
/// imitation of VNNI instead, so that the tests run every form on every x86 machine.
constexpr bool kQuadsSaturate = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

// The code is written over the type of a row's quantised values: u8 for quads, and i16 for pairs.
template <class Quant>
constexpr std::int64_t kGroup = 4 / sizeof(Quant);

/// The weights that stay in the second-level cache while every row passes over them.
constexpr std::int64_t kBlockBytes = std::int64_t{64} * 1024;

/// Starts a quantised row, and its quantised values follow.
struct RowHead {
  float scale;
  std::int32_t zero;
  /// Of the quantised values less the zero point.
  std::uint32_t sum;
  std::int32_t unused;
};

/// Starts a panel. Its weights follow as i8, group after group, each with all the columns.
struct PanelHead {
  std::array<float, kPanelWidth> scales;
  std::array<std::int32_t, kPanelWidth> zeros;
  std::array<std::int32_t, kPanelWidth> sums;
};

std::int64_t row_bytes(std::int64_t quantized_bytes, std::int64_t size_k) {
  // An odd number of cache lines, so that a tile's rows fall in different sets.
  const std::int64_t bytes =
      std::int64_t{sizeof(RowHead)} + round_up(size_k, kLanes) * quantized_bytes;
  return (ceil_div(bytes, 64) | 1) * 64;
}

std::int64_t integer_panel_bytes(std::int64_t size_k) {
  return std::int64_t{sizeof(PanelHead)} + round_up(size_k, 4) * kPanelWidth;
}

IntegerForm choose_form(const IntegerMatrix& matrix) {
  if (!kQuadsSaturate) return IntegerForm::quads;
  const std::uint8_t flip = matrix.is_signed ? 0x80 : 0;
  for (std::int64_t k = 0; k + 1 < matrix.size_k; k += 2) {
    const std::uint8_t* row = matrix.quants + k * matrix.columns;
    int largest = 0;
    for (std::int64_t n = 0; n < matrix.columns; ++n) {
      largest =
          std::max(largest, std::abs((row[n] ^ flip) + (row[n + matrix.columns] ^ flip) - 256));
    }
    // 255 × 128 fits in 16 bits.
    if (largest > 128) return IntegerForm::pairs;
  }
  return IntegerForm::quads;
}

void pack_integer_panels(IntegerForm form, const IntegerMatrix& matrix, std::byte* packed) {
  const std::int64_t group = form == IntegerForm::quads ? 4 : 2;
  const std::uint8_t flip = matrix.is_signed ? 0 : 0x80;
  const std::int64_t bytes = integer_panel_bytes(matrix.size_k);
  for (std::int64_t first = 0; first < matrix.columns; first += kPanelWidth, packed += bytes) {
    const std::int64_t width = std::min(kPanelWidth, matrix.columns - first);
    std::memset(packed, 0, bytes);
    auto* weights = reinterpret_cast<std::int8_t*>(packed + sizeof(PanelHead));
    PanelHead head{};
    for (std::int64_t k = 0; k < matrix.size_k; ++k) {
      const std::uint8_t* from = matrix.quants + k * matrix.columns + first;
      std::int8_t* to = weights + (k - k % group) * kPanelWidth + k % group;
      for (std::int64_t n = 0; n < width; ++n) {
        to[n * group] = static_cast<std::int8_t>(from[n] ^ flip);
        head.sums[n] += to[n * group];
      }
    }
    for (std::int64_t n = 0; n < width; ++n) {
      head.scales[n] = matrix.scales[first + n];
      head.zeros[n] = (matrix.zeros[first + n] ^ flip ^ 0x80) - 0x80;
    }
    std::memcpy(packed, &head, sizeof head);
  }
}

template <class Quant>
void quantize_each_row(const RowsToQuantize& from, std::byte* quantized, Range rows) {
  const hn::Rebind<Quant, Floats> tag;
  const std::int64_t size_k = from.size_k;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const float* values = from.data + row * size_k;
    const float scale = from.row_qparams[row * from.qparams_stride];
    const float given = from.row_qparams[row * from.qparams_stride + 1];
    const float point = given > 0 ? std::min(given, 255.0F) : 0;
    const auto whole_point = static_cast<std::int32_t>(point);
    std::byte* start = quantized + row * row_bytes(sizeof(Quant), size_k);
    auto* quants = reinterpret_cast<Quant*>(start + sizeof(RowHead));
    Ints sum = hn::Zero(kInts);
    for_each_vector(size_k, [&](std::int64_t i, auto lanes) HWY_ATTR {
      const Vector ratio = lanes.keep(hn::Div(lanes.load(values + i), splat(scale)), zero());
      const Vector number = hn::IfThenElse(hn::IsNaN(ratio), splat(-point), ratio);
      const Ints steps = hn::NearestInt(hn::Clamp(number, splat(-point), splat(255 - point)));
      sum = hn::Add(sum, steps);
      // 16 bits have room for a quantised value less its zero point.
      const Ints quant = sizeof(Quant) == 1 ? hn::Add(steps, hn::Set(kInts, whole_point)) : steps;
      hn::StoreU(hn::DemoteTo(tag, quant), tag, quants + i);
    });
    const RowHead head{scale, whole_point, static_cast<std::uint32_t>(hn::ReduceSum(kInts, sum))};
    std::memcpy(start, &head, sizeof head);
  }
}

template <class T>
HWY_INLINE auto load_group(const std::int8_t* weights) {
  if constexpr (sizeof(T) == 1) {
    return hn::LoadU(hn::Repartition<std::int8_t, Floats>(), weights);
  } else {
    const hn::Repartition<T, Floats> wide;
    return hn::PromoteTo(wide, hn::LoadU(hn::Rebind<std::int8_t, decltype(wide)>(), weights));
  }
}

template <class T, class Weights>
HWY_INLINE Ints add_group(Ints quants, Weights weights, Ints sum) {
  const auto left = hn::BitCast(hn::Repartition<T, Floats>(), quants);
  if constexpr (sizeof(T) == 1 && kQuadsSaturate) {
    const hn::Repartition<std::int16_t, Floats> tag;
    const auto pairs = hn::SatWidenMulPairwiseAdd(tag, left, weights);
    return hn::Add(sum, hn::WidenMulPairwiseAdd(kInts, pairs, hn::Set(tag, 1)));
  } else if constexpr (sizeof(T) == 1) {
    return hn::SumOfMulQuadAccumulate(kInts, left, weights, sum);
  } else {
    return hn::Add(sum, hn::WidenMulPairwiseAdd(kInts, left, weights));
  }
}

/// Writes the sums of `Rows` rows of quantised values by one panel's weights.
template <class Quant, int Rows>
HWY_NOINLINE void sum_tile(const std::byte* quants, std::int64_t stride, const std::int8_t* weights,
                           std::int64_t groups, std::int32_t* out) {
  Ints sums[Rows][kTileVectors];
  HWY_UNROLL(32)
  for (int i = 0; i < Rows * kTileVectors; ++i)
    sums[i / kTileVectors][i % kTileVectors] = hn::Zero(kInts);
  // Hidden from the compiler, which would derive each row's address from the last in every round.
  std::array<const std::byte*, Rows> starts;
  for (int row = 0; row < Rows; ++row) {
    starts[row] = quants + row * stride;
    hwy::PreventElision(starts[row]);
  }
  // Unrolled, the compiler regroups the additions and runs out of registers.
  HWY_UNROLL(1)
  for (std::int64_t at = 0; at < groups * 4; at += 4, weights += kGroup<Quant> * kPanelWidth) {
    fetch_ahead(weights, kGroup<Quant> * kPanelWidth);
    decltype(load_group<Quant>(weights)) right[kTileVectors];
    HWY_UNROLL(4)
    for (int i = 0; i < kTileVectors; ++i)
      right[i] = load_group<Quant>(weights + i * kGroup<Quant> * kLanes);
    HWY_UNROLL(8)
    for (int row = 0; row < Rows; ++row) {
      std::int32_t group = 0;
      std::memcpy(&group, starts[row] + at, sizeof group);
      const Ints left = hn::Set(kInts, group);
      HWY_UNROLL(4)
      for (int i = 0; i < kTileVectors; ++i)
        sums[row][i] = add_group<Quant>(left, right[i], sums[row][i]);
    }
  }
  HWY_UNROLL(32)
  for (int i = 0; i < Rows * kTileVectors; ++i)
    hn::StoreU(sums[i / kTileVectors][i % kTileVectors], kInts, out + i * kLanes);
}

template <class Quant>
void multiply_integer_tile(const IntegerGemm& problem, Range rows, std::int64_t panel) {
  static constexpr auto kRoutines = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&sum_tile<Quant, I + 1>...};
  }(std::make_integer_sequence<int, kTileRows>());
  const std::int64_t stride = row_bytes(sizeof(Quant), problem.size_k);
  const std::byte* left = problem.left + rows.begin * stride;
  const std::byte* right = problem.right + panel * integer_panel_bytes(problem.size_k);
  HWY_ALIGN std::array<std::int32_t, kTileRows * kPanelWidth> sums;
  kRoutines[rows.size() - 1](left + sizeof(RowHead), stride,
                             reinterpret_cast<const std::int8_t*>(right + sizeof(PanelHead)),
                             ceil_div(problem.size_k, kGroup<Quant>), sums.data());

  const auto& columns = *reinterpret_cast<const PanelHead*>(right);
  const std::int64_t column = panel * kPanelWidth;
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    const auto head = *reinterpret_cast<const RowHead*>(left + row * stride);
    const auto dequantized = [&](std::int64_t i) HWY_ATTR {
      Ints sum = hn::LoadU(kInts, &sums[row * kPanelWidth + i]);
      sum = hn::NegMulAdd(hn::Set(kInts, static_cast<std::int32_t>(head.sum)),
                          hn::LoadU(kInts, &columns.zeros[i]), sum);
      if (sizeof(Quant) == 1)
        sum = hn::NegMulAdd(hn::Set(kInts, head.zero), hn::LoadU(kInts, &columns.sums[i]), sum);
      return hn::Mul(hn::ConvertTo(kFloats, sum),
                     hn::Mul(splat(head.scale), load(&columns.scales[i])));
    };
    store_sums(dequantized, problem.epilogue, problem.output,
               (rows.begin + row) * problem.columns + column, column,
               std::min(kPanelWidth, problem.columns - column));
  }
}

void quantize_in_form(IntegerForm form, const RowsToQuantize& from, std::byte* quantized,
                      Range rows) {
  (form == IntegerForm::quads ? quantize_each_row<std::uint8_t>
                              : quantize_each_row<std::int16_t>)(from, quantized, rows);
}

void multiply_integers(IntegerForm form, const IntegerGemm& problem, Range rows, Range panels) {
  const auto multiply_tile = form == IntegerForm::quads ? multiply_integer_tile<std::uint8_t>
                                                        : multiply_integer_tile<std::int16_t>;
  const std::int64_t step =
      std::max<std::int64_t>(kBlockBytes / integer_panel_bytes(problem.size_k), 1);
  const std::int64_t blocks = ceil_div(panels.size(), step);
  for (std::int64_t index = 0; index < blocks; ++index) {
    const Range block = panels.part(index, blocks);
    const Range columns{block.begin * kPanelWidth,
                        std::min(block.end * kPanelWidth, problem.columns)};
    for_each_tile(rows.size(), [&](std::int64_t first, std::int64_t count) HWY_ATTR {
      const std::int64_t row = rows.begin + first;
      for (std::int64_t panel = block.begin; panel < block.end; ++panel) {
        multiply_tile(problem, {row, row + count}, panel);
      }
      finish_sums(problem.epilogue, problem.output + row * problem.columns + columns.begin, count,
                  columns.size(), problem.columns);
    });
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(row_bytes);
HWY_EXPORT(integer_panel_bytes);
HWY_EXPORT(pack_integer_panels);
HWY_EXPORT(choose_form);
HWY_EXPORT(quantize_in_form);
HWY_EXPORT(multiply_integers);

std::int64_t packed_integer_bytes(std::int64_t size_k, std::int64_t columns) {
  return panel_count(columns) * HWY_DYNAMIC_DISPATCH(integer_panel_bytes)(size_k);
}

IntegerForm fastest_form(const IntegerMatrix& matrix) {
  return HWY_DYNAMIC_DISPATCH(choose_form)(matrix);
}

void pack_integers(IntegerForm form, const IntegerMatrix& matrix, std::byte* packed) {
  HWY_DYNAMIC_DISPATCH(pack_integer_panels)(form, matrix, packed);
}

std::int64_t quantized_row_bytes(IntegerForm form, std::int64_t size_k) {
  return HWY_DYNAMIC_DISPATCH(row_bytes)(form == IntegerForm::quads ? 1 : 2, size_k);
}

void quantize_rows(IntegerForm form, const RowsToQuantize& from, std::byte* quantized, Range rows) {
  HWY_DYNAMIC_DISPATCH(quantize_in_form)(form, from, quantized, rows);
}

void integer_gemm(IntegerForm form, const IntegerGemm& problem, Range rows, Range panels) {
  HWY_DYNAMIC_DISPATCH(multiply_integers)(form, problem, rows, panels);
}

}  // namespace plait::cpu
#endif
