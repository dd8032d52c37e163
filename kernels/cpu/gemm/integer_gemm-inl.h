// Defines what integer_gemm.h declares. dispatch_integer.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "kernels/cpu/gemm/integer_gemm.h"
#include "kernels/cpu/simd/low_precision-inl.h"
#include "kernels/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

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

template <class Quant>
void stage_each_row(const ByteRows& from, std::int64_t size_k, std::byte* quantized, Range rows) {
  const hn::Rebind<Quant, Floats> tag;
  const Ints point = hn::Set(kInts, from.qparams.zero);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const std::uint8_t* values = from.data + row * from.stride;
    std::byte* start = quantized + row * row_bytes(sizeof(Quant), size_k);
    auto* quants = reinterpret_cast<Quant*>(start + sizeof(RowHead));
    Ints sum = hn::Zero(kInts);
    for_each_vector(size_k, [&](std::int64_t i, auto lanes) HWY_ATTR {
      const Ints quant = load_bytes(values + i, lanes);
      sum = hn::Add(sum, quant);
      hn::StoreU(hn::DemoteTo(tag, sizeof(Quant) == 1 ? quant : hn::Sub(quant, point)), tag,
                 quants + i);
    });
    const std::int64_t steps = hn::ReduceSum(kInts, sum) - size_k * from.qparams.zero;
    const RowHead head{from.qparams.scale, from.qparams.zero, static_cast<std::uint32_t>(steps)};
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

/// A tile's rows of quantised values, one panel's weights, and the place for their sums.
struct IntegerTile {
  const std::byte* quants = nullptr;
  std::int64_t stride = 0;
  const std::int8_t* weights = nullptr;
  std::int64_t groups = 0;
  std::int32_t* sums = nullptr;
};

template <class Quant>
struct IntegerTiles {
  template <int Rows, int Vectors>
  struct Sum {
    static HWY_NOINLINE void run(const IntegerTile& tile) {
      auto [quants, stride, weights, groups, out] = tile;
      Ints sums[Rows][Vectors];
      HWY_UNROLL(32)
      for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(kInts);
      // Hidden from the compiler, which would derive each row's address from the last in every
      // round.
      std::array<const std::byte*, Rows> starts;
      for (int row = 0; row < Rows; ++row) {
        starts[row] = quants + row * stride;
        asm("" : "+r"(starts[row]));
      }
      // Unrolled, the compiler regroups the additions and runs out of registers.
      HWY_UNROLL(1)
      for (std::int64_t at = 0; at < groups * 4; at += 4, weights += kGroup<Quant> * kPanelWidth) {
        fetch_ahead(weights, kGroup<Quant> * Vectors * kLanes);
        decltype(load_group<Quant>(weights)) right[Vectors];
        HWY_UNROLL(4)
        for (int i = 0; i < Vectors; ++i)
          right[i] = load_group<Quant>(weights + i * kGroup<Quant> * kLanes);
        HWY_UNROLL(8)
        for (int row = 0; row < Rows; ++row) {
          std::int32_t group = 0;
          std::memcpy(&group, starts[row] + at, sizeof group);
          const Ints left = hn::Set(kInts, group);
          HWY_UNROLL(4)
          for (int i = 0; i < Vectors; ++i)
            sums[row][i] = add_group<Quant>(left, right[i], sums[row][i]);
        }
      }
      HWY_UNROLL(32)
      for (int i = 0; i < Rows * Vectors; ++i) {
        hn::StoreU(sums[i / Vectors][i % Vectors], kInts,
                   out + i / Vectors * kPanelWidth + i % Vectors * kLanes);
      }
    }
  };
};

/// A `Requantization`, ready for vectors. All rows have the same qparams.
struct Requantizer {
  Requantizer(const Requantization& given, Qparams input)
      : sums(Rounding::to(given.sums.qparams, given.sums.bounds)),
        total(Rounding::to(given.total.qparams, given.total.bounds)),
        input_factor(input.scale / given.sums.qparams.scale),
        bias_factor(1 / given.sums.qparams.scale),
        sum_factor(given.sums.qparams.scale / given.total.qparams.scale),
        residual_factor(given.residual.value_or(Qparams()).scale / given.total.qparams.scale),
        residual_zero(given.residual.value_or(Qparams()).zero) {}

  Rounding sums;
  Rounding total;
  float input_factor;
  float bias_factor;
  float sum_factor;
  float residual_factor;
  std::uint8_t residual_zero;
};

/// A tile's sums, which still hold the shares of the zero points.
struct TileSums {
  const std::int32_t* sums;
  const PanelHead& columns;
  Range rows;
  Range output_columns;
  /// The rows' heads are `head_stride` bytes apart.
  const std::byte* heads;
  std::int64_t head_stride;

  [[nodiscard]] HWY_INLINE const RowHead& head(std::int64_t row) const {
    return *reinterpret_cast<const RowHead*>(heads + row * head_stride);
  }
};

/// Takes the share of the weights' zero points out of the sums.
void centre_weights(const TileSums& tile, std::int32_t* sums) {
  for (std::int64_t i = 0; i < tile.output_columns.size(); i += kLanes) {
    const Ints zeros = hn::LoadU(kInts, &tile.columns.zeros[i]);
    if (hn::AllTrue(kInts, hn::Eq(zeros, hn::Zero(kInts)))) continue;
    for (std::int64_t row = 0; row < tile.rows.size(); ++row) {
      std::int32_t* at = sums + row * kPanelWidth + i;
      const Ints total = hn::Set(kInts, static_cast<std::int32_t>(tile.head(row).sum));
      hn::StoreU(hn::NegMulAdd(total, zeros, hn::LoadU(kInts, at)), kInts, at);
    }
  }
}

template <class Quant>
void store_floats(const IntegerGemm& problem, const TileSums& tile) {
  const std::int64_t column = tile.output_columns.begin;
  for (std::int64_t row = 0; row < tile.rows.size(); ++row) {
    const RowHead head = tile.head(row);
    const auto dequantized = [&](std::int64_t i) HWY_ATTR {
      Ints sum = hn::LoadU(kInts, tile.sums + row * kPanelWidth + i);
      if (sizeof(Quant) == 1) {
        sum =
            hn::NegMulAdd(hn::Set(kInts, head.zero), hn::LoadU(kInts, &tile.columns.sums[i]), sum);
      }
      return hn::Mul(hn::ConvertTo(kFloats, sum),
                     hn::Mul(splat(head.scale), load(&tile.columns.scales[i])));
    };
    store_sums(dequantized, problem.epilogue, problem.output,
               (tile.rows.begin + row) * problem.columns + column, column,
               tile.output_columns.size());
  }
}

template <class Quant, bool kAdds>
void store_requantized(const IntegerGemm& problem, const TileSums& tile, const Requantizer& given) {
  const Requantizer to = given;
  const std::int64_t stride = problem.columns;
  const std::int64_t rows = tile.rows.size();
  const std::int64_t start = tile.rows.begin * stride + tile.output_columns.begin;
  const std::int32_t* const sums = tile.sums;
  const std::uint8_t* const residual = problem.byte_residual;
  std::uint8_t* const output = problem.byte_output;
  const float* const bias = problem.epilogue.bias;
  const Ints point = hn::Set(kInts, sizeof(Quant) == 1 ? problem.byte_rows.qparams.zero : 0);
  for_each_vector(tile.output_columns.size(), [&](std::int64_t i, auto lanes) HWY_ATTR {
    const Ints excess = hn::Mul(point, hn::LoadU(kInts, &tile.columns.sums[i]));
    const Vector factor = hn::Mul(load(&tile.columns.scales[i]), splat(to.input_factor));
    const Vector offset =
        bias != nullptr
            ? hn::Mul(lanes.load(bias + tile.output_columns.begin + i), splat(to.bias_factor))
            : zero();
    HWY_UNROLL(1)
    for (std::int64_t row = 0, at = start + i; row < rows; ++row, at += stride) {
      const Ints sum = hn::Sub(hn::LoadU(kInts, sums + row * kPanelWidth + i), excess);
      const Vector steps = hn::MulAdd(hn::ConvertTo(kFloats, sum), factor, offset);
      if constexpr (kAdds) {
        const Vector other =
            hn::Mul(load_steps(residual + at, lanes, to.residual_zero), splat(to.residual_factor));
        store_bytes(to.total.apply(hn::MulAdd(to.sums.rounded(steps), splat(to.sum_factor), other)),
                    lanes, output + at);
      } else {
        store_bytes(to.sums.apply(steps), lanes, output + at);
      }
    }
  });
}

template <class Quant>
void multiply_in_form(const IntegerGemm& problem, Range rows, Range panels) {
  const bool in_place = problem.left == nullptr;
  const std::int64_t stride =
      in_place ? problem.byte_rows.stride : row_bytes(sizeof(Quant), problem.size_k);
  const std::byte* const quants = in_place
                                      ? reinterpret_cast<const std::byte*>(problem.byte_rows.data)
                                      : problem.left + sizeof(RowHead);
  const RowHead shared{problem.byte_rows.qparams.scale, problem.byte_rows.qparams.zero};
  const bool requantizes = problem.requantization != nullptr;
  const Requantizer requantizer(requantizes ? *problem.requantization : Requantization(),
                                problem.byte_rows.qparams);
  const std::int64_t panel_bytes = integer_panel_bytes(problem.size_k);
  const std::int64_t groups = ceil_div(problem.size_k, kGroup<Quant>);
  HWY_ALIGN std::array<std::int32_t, kTileRows * kPanelWidth> sums;

  const auto multiply_tile = [&](Range some, std::int64_t panel) HWY_ATTR {
    const std::byte* right = problem.right + panel * panel_bytes;
    const Range columns{panel * kPanelWidth, std::min((panel + 1) * kPanelWidth, problem.columns)};
    run_tile<IntegerTiles<Quant>::template Sum>(
        some.size(), ceil_div(columns.size(), kLanes),
        IntegerTile{quants + some.begin * stride, stride,
                    reinterpret_cast<const std::int8_t*>(right + sizeof(PanelHead)), groups,
                    sums.data()});
    const TileSums tile{
        sums.data(),
        *reinterpret_cast<const PanelHead*>(right),
        some,
        columns,
        in_place ? reinterpret_cast<const std::byte*>(&shared) : problem.left + some.begin * stride,
        in_place ? 0 : stride};
    if (!in_place) centre_weights(tile, sums.data());
    if (!requantizes) return store_floats<Quant>(problem, tile);
    problem.byte_residual != nullptr ? store_requantized<Quant, true>(problem, tile, requantizer)
                                     : store_requantized<Quant, false>(problem, tile, requantizer);
  };

  const std::int64_t blocks =
      ceil_div(panels.size(), std::max<std::int64_t>(kBlockBytes / panel_bytes, 1));
  for (std::int64_t index = 0; index < blocks; ++index) {
    const Range block = panels.part(index, blocks);
    const Range columns{block.begin * kPanelWidth,
                        std::min(block.end * kPanelWidth, problem.columns)};
    for_each_tile(rows.size(), [&](std::int64_t first, std::int64_t count) HWY_ATTR {
      const std::int64_t row = rows.begin + first;
      for (std::int64_t panel = block.begin; panel < block.end; ++panel)
        multiply_tile({row, row + count}, panel);
      if (requantizes) return;
      finish_sums(problem.epilogue, problem.output + row * problem.columns + columns.begin, count,
                  columns.size(), problem.columns);
    });
  }
}

struct FormRoutines {
  void (*quantize)(const RowsToQuantize&, std::byte*, Range);
  void (*stage)(const ByteRows&, std::int64_t, std::byte*, Range);
  void (*multiply)(const IntegerGemm&, Range, Range);
};

template <class Quant>
constexpr FormRoutines kRoutinesOf{quantize_each_row<Quant>, stage_each_row<Quant>,
                                   multiply_in_form<Quant>};
/// By `IntegerForm`.
constexpr std::array kForms{kRoutinesOf<std::int16_t>, kRoutinesOf<std::uint8_t>};

void quantize_in_form(IntegerForm form, const RowsToQuantize& from, std::byte* quantized,
                      Range rows) {
  kForms[static_cast<std::size_t>(form)].quantize(from, quantized, rows);
}

void stage_in_form(IntegerForm form, const ByteRows& from, std::int64_t size_k,
                   std::byte* quantized, Range rows) {
  kForms[static_cast<std::size_t>(form)].stage(from, size_k, quantized, rows);
}

void multiply_integers(IntegerForm form, const IntegerGemm& problem, Range rows, Range panels) {
  kForms[static_cast<std::size_t>(form)].multiply(problem, rows, panels);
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
HWY_EXPORT(stage_in_form);
HWY_EXPORT(multiply_integers);

bool is_symmetric(const IntegerMatrix& matrix) {
  return std::all_of(matrix.zeros, matrix.zeros + matrix.columns,
                     [&](std::uint8_t zero) { return zero == (matrix.is_signed ? 0 : 0x80); });
}

void stage_rows(IntegerForm form, const ByteRows& from, std::int64_t size_k, std::byte* quantized,
                Range rows) {
  HWY_DYNAMIC_DISPATCH(stage_in_form)(form, from, size_k, quantized, rows);
}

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
