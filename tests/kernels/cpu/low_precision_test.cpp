#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/gemm/block_gemm.h"
#include "kernels/cpu/gemm/integer_gemm.h"
#include "kernels/cpu/gemm/weight_only_gemm.h"
#include "tests/kernels/cpu/fixture.h"

namespace plait::cpu {
namespace {

PLAIT_TEST_ON_EACH_TARGET(LowPrecisionTest);

using Bytes = std::vector<std::uint8_t>;
using Halves = std::vector<std::uint16_t>;

std::byte* as_bytes(auto& values) { return reinterpret_cast<std::byte*>(values.data()); }

float value_of(std::uint16_t bits, bool is_f16) {
  return is_f16 ? static_cast<float>(std::bit_cast<_Float16>(bits))
                : std::bit_cast<float>(std::uint32_t{bits} << 16);
}

TEST_P(LowPrecisionTest, EveryHalfWidensExactlyAndComesBack) {
  for (const Narrow type : {Narrow::f16, Narrow::bf16}) {
    Halves all(65535);
    Doubles expected;
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = static_cast<std::uint16_t>(i);
      expected.push_back(value_of(all[i], type == Narrow::f16));
    }
    Floats wide(all.size());
    widen(type, all.data(), wide.data(), {0, std::ssize(all)});
    EXPECT_TRUE(near(wide, expected, 0));
    narrow(type, wide.data(), all.data(), {0, std::ssize(all)});
    widen(type, all.data(), wide.data(), {0, std::ssize(all)});
    EXPECT_TRUE(near(wide, expected, 0));
  }
}

TEST_P(LowPrecisionTest, NarrowingRoundsToEvenOrSaturates) {
  const auto through = [](Narrow type, Floats values) {
    Halves bits(values.size());
    narrow(type, values.data(), bits.data(), {0, std::ssize(values)});
    widen(type, bits.data(), values.data(), {0, std::ssize(values)});
    return values;
  };
  EXPECT_TRUE(near(through(Narrow::f16, {2049, 2051, 65519, 65520}), {2048, 2052, 65504, kInf}, 0));
  EXPECT_TRUE(near(through(Narrow::bf16, {257, 259, 257.01F}), {256, 260, 258}, 0));
  EXPECT_TRUE(near(through(Narrow::u8, {-3, 7.9F, 1e20F, kNan}), {0, 7, 255, 0}, 0));
  EXPECT_TRUE(near(through(Narrow::i8, {-kInf, -7.9F, 128, kNan}), {-128, -7, 127, 0}, 0));
}

TEST_P(LowPrecisionTest, ExtremesIncludeZeroAndPassNanOn) {
  for (Index count = 1; count < 70; ++count) {
    Floats values = random(count);
    const Extremes found = extremes_of(values.data(), {0, count});
    EXPECT_EQ(found.lowest, std::min(std::ranges::min(values), 0.0F));
    EXPECT_EQ(found.highest, std::max(std::ranges::max(values), 0.0F));
    values[pick(0, count - 1)] = kNan;
    EXPECT_TRUE(std::isnan(extremes_of(values.data(), {0, count}).highest));
  }
}

TEST_P(LowPrecisionTest, IntegerSumsAreExact) {
  for (int trial = 0; trial < 16; ++trial) {
    const Index rows = pick(1, 14);
    const Index size_k = pick(0, 70);
    const Index columns = pick(1, 80);
    const bool is_signed = trial % 2 == 0;
    Bytes quants(size_k * columns);
    Bytes zeros(columns);
    for (Bytes* bytes : {&quants, &zeros}) {
      for (std::uint8_t& byte : *bytes) byte = static_cast<std::uint8_t>(pick(0, 255));
    }
    // Weights at the very limit of what a saturating instruction takes, or one past it.
    const Index limit = 64 + trial / 8;
    for (std::size_t i = 0; trial % 4 < 2 && i < quants.size(); ++i) {
      quants[i] =
          static_cast<std::uint8_t>((pick(0, 1) == 0 ? -limit : limit) + (is_signed ? 0 : 128));
    }
    const Floats scales(columns, 2);
    const Floats left = random(rows * size_k, 150);
    Floats row_qparams;
    for (Index row = 0; row < rows; ++row)
      row_qparams.insert(row_qparams.end(), {0.5F, static_cast<float>(pick(0, 255))});

    const auto number = [&](std::uint8_t byte) {
      return is_signed && byte > 127 ? byte - 256 : byte;
    };
    Doubles expected(rows * columns);
    for (Index i = 0; i < rows * columns; ++i) {
      const double zero = row_qparams[i / columns * 2 + 1];
      for (Index k = 0; k < size_k; ++k) {
        const double quant =
            std::clamp(std::nearbyint(left[i / columns * size_k + k] * 2.0) + zero, 0.0, 255.0);
        expected[i] += (quant - zero) *
                       (number(quants[k * columns + i % columns]) - number(zeros[i % columns]));
      }
    }

    Floats packed(packed_integer_bytes(size_k, columns) / 4);
    const IntegerMatrix matrix{quants.data(), zeros.data(), scales.data(),
                               is_signed,     size_k,       columns};
    const IntegerForm form = trial % 4 == 3 ? IntegerForm::pairs : fastest_form(matrix);
    pack_integers(form, matrix, as_bytes(packed));
    Floats quantized(rows * quantized_row_bytes(form, size_k) / 4, kNan);
    quantize_rows(form, {left.data(), size_k, row_qparams.data(), 2}, as_bytes(quantized),
                  {0, rows});
    Floats output(rows * columns);
    integer_gemm(form, {as_bytes(quantized), as_bytes(packed), size_k, columns, output.data()},
                 {0, rows}, {0, panel_count(columns)});
    EXPECT_TRUE(near(output, expected, 0)) << rows << "x" << size_k << "x" << columns;
  }
}

TEST_P(LowPrecisionTest, LowPrecisionWeightsGiveTheSameBitsAtAnyRowCount) {
  for (int trial = 0; trial < 24; ++trial) {
    const Index rows = pick(3, 12);
    const Index size_k = pick(1, trial < 6 ? 600 : 70);
    const Index columns = pick(1, 70);
    WeightOnlyLayout layout{static_cast<Encoding>(trial % 5), size_k, columns};
    Doubles weights(size_k * columns);
    Halves stored;
    Floats scales;
    Floats real_zeros;
    Bytes zeros;
    if (layout.encoding <= Encoding::bf16) {
      const bool is_f16 = layout.encoding == Encoding::f16;
      for (double& weight : weights) {
        stored.push_back(
            static_cast<std::uint16_t>(pick(0, is_f16 ? 0x3c00 : 0x3f80) + pick(0, 1) * 0x8000));
        weight = value_of(stored.back(), is_f16);
      }
    } else {
      const Index bits = 1 << (trial % 5 - 1);
      layout.block_words = pick(1, 9);
      layout.real_zeros = trial / 5 % 2 == 0;
      const Index size = layout.block_words * 32 / bits;
      layout.blocks = ceil_div(size_k, size);
      stored.resize(columns * layout.blocks * layout.block_words * 2);
      for (std::uint16_t& fields : stored) fields = static_cast<std::uint16_t>(pick(0, 65535));
      scales = random(columns * layout.blocks, 1.0F / static_cast<float>(1 << bits));
      while (zeros.size() < scales.size())
        zeros.push_back(static_cast<std::uint8_t>(pick(0, (1 << bits) - 1)));
      real_zeros.assign(zeros.begin(), zeros.end());
      for (Index i = 0; i < size_k * columns; ++i) {
        const Index field = i % columns * layout.blocks * size + i / columns;
        const int quant = stored[field * bits / 16] >> (field * bits % 16) & ((1 << bits) - 1);
        weights[i] = (quant - zeros[field / size]) * double{scales[field / size]};
      }
    }
    const Floats left = random(rows * size_k);
    const Floats bias = random(columns);
    Doubles expected(rows * columns);
    for (Index i = 0; i < rows * columns; ++i) {
      expected[i] = bias[i % columns];
      for (Index k = 0; k < size_k; ++k)
        expected[i] += left[i / columns * size_k + k] * weights[k * columns + i % columns];
    }

    Floats packed(packed_weight_only_bytes(layout) / 4);
    pack_weight_only(layout,
                     {as_bytes(stored), scales.data(),
                      layout.real_zeros ? as_bytes(real_zeros) : as_bytes(zeros)},
                     as_bytes(packed));
    Floats scratch(weight_only_scratch_floats(layout, rows), kNan);
    const auto multiply = [&](Index at_once) {
      Floats output(rows * columns);
      for (Index row = 0; row < rows; row += at_once) {
        weight_only_gemm({left.data(), as_bytes(packed), layout, output.data(), {bias.data()}},
                         {row, std::min(row + at_once, rows)},
                         {0, ceil_div(panel_count(columns), strip_panels())}, scratch.data());
      }
      return output;
    };
    const Floats together = multiply(rows);
    EXPECT_TRUE(near(together, expected, 5e-5)) << "trial " << trial;
    EXPECT_TRUE(same_bits(multiply(1), together)) << "trial " << trial;
    EXPECT_TRUE(same_bits(multiply(2), together)) << "trial " << trial;
  }
}

/// `left` times the matrix, `at_once` rows and one panel at a time.
Floats multiply_blocks(const BlockMatrix& matrix, const Floats& left, Index at_once,
                       const float* bias = nullptr) {
  const BlockLayout layout{matrix.blocks, matrix.columns, matrix.bits, has_half_scales(matrix),
                           is_symmetric(matrix)};
  Floats packed(packed_block_bytes(layout) / 4);
  pack_blocks(layout, matrix, as_bytes(packed));
  const Index rows = std::ssize(left) / matrix.blocks.size_k;
  Floats output(rows * matrix.columns, kNan);
  for (Index row = 0; row < rows; row += at_once) {
    const Index count = std::min(at_once, rows - row);
    const float* own = &left[row * matrix.blocks.size_k];
    Floats rounded(count * rounded_row_floats(matrix.blocks), kNan);
    round_rows(matrix.blocks, own, count, rounded.data());
    for (Index panel = 0; panel < panel_count(matrix.columns); ++panel) {
      block_gemm(
          {own, rounded.data(), as_bytes(packed), layout, &output[row * matrix.columns], {bias}},
          count, {panel, panel + 1});
    }
  }
  return output;
}

TEST_P(LowPrecisionTest, BlocksMultiplyInIntegersAndARowKeepsItsBits) {
  for (int trial = 0; trial < 48; ++trial) {
    const int bits = trial % 2 == 0 ? 4 : 8;
    const bool half_scales = trial / 2 % 2 == 0;
    const bool symmetric = trial / 4 % 2 == 0;
    const Blocks blocks = trial < 8 ? Blocks{32 * pick(1, 20), 32}
                                    : Blocks{pick(1, trial < 16 ? 600 : 70), 8 * pick(1, 17)};
    const auto [size_k, size] = blocks;
    const Index rows = pick(3, 14);
    const Index columns = pick(1, 70);
    Bytes fields(columns * blocks.count() * size * bits / 8);
    for (std::uint8_t& byte : fields) byte = static_cast<std::uint8_t>(pick(0, 255));
    Floats scales = random(columns * blocks.count(), 1.0F / static_cast<float>(1 << bits));
    Bytes zeros;
    for (float& scale : scales) {
      if (half_scales) scale = static_cast<float>(static_cast<_Float16>(scale));
      zeros.push_back(
          static_cast<std::uint8_t>(symmetric ? 1 << (bits - 1) : pick(0, (1 << bits) - 1)));
    }
    const BlockMatrix matrix{blocks, columns, bits, fields.data(), scales.data(), zeros.data()};
    EXPECT_EQ(has_half_scales(matrix), half_scales);

    // Every block is on a grid of 8 bits already, so that its rounding loses nothing.
    Floats left = random(rows * size_k);
    for (Index i = 0; i < rows * size_k; ++i) {
      const float quant = i % size_k % size == 0 ? -127 : std::round(left[i] * 127);
      left[i] = quant / static_cast<float>(128 << ((i / size_k + i % size_k / size) % 3));
    }
    left[pick(0, size_k - 1)] = kInf;
    const Floats bias = random(columns);
    Doubles expected(rows * columns);
    for (Index i = 0; i < rows * columns; ++i) {
      expected[i] = bias[i % columns];
      for (Index k = 0; k < size_k; ++k) {
        const Index at = i % columns * blocks.count() * size + k;
        const int field = fields[at * bits / 8] >> (at * bits % 8) & ((1 << bits) - 1);
        expected[i] +=
            double{left[i / columns * size_k + k]} * (field - zeros[at / size]) * scales[at / size];
      }
    }
    const Floats together = multiply_blocks(matrix, left, rows, bias.data());
    EXPECT_TRUE(near(together, expected, 5e-5)) << "trial " << trial;
    for (const Index at_once : {1, 2, 4})
      EXPECT_TRUE(same_bits(multiply_blocks(matrix, left, at_once, bias.data()), together));
  }
}

TEST_P(LowPrecisionTest, RowsInIntegersNeitherSaturateNorHideWhatIsNotFinite) {
  constexpr Index kSizeK = 128;
  const Bytes fields(kSizeK, 0xff);
  const float scale = 1;
  const std::uint8_t zero = 0;
  Floats left(5 * kSizeK, 127);
  std::fill_n(&left[kSizeK], kSizeK, 0.0F);
  left[2 * kSizeK + 5] = kNan;
  left[3 * kSizeK + 9] = kInf;
  left[4 * kSizeK] = 100.6F;
  for (const int bits : {4, 8}) {
    const double most = (1 << bits) - 1;
    EXPECT_TRUE(
        near(multiply_blocks({{kSizeK, kSizeK}, 1, bits, fields.data(), &scale, &zero}, left, 5),
             {most * 127 * kSizeK, 0, kNan, kInf, most * (127 * (kSizeK - 1) + 101)}, 0));
  }
}

}  // namespace
}  // namespace plait::cpu
