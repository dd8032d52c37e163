#include "kernels/cpu/gemm/gemm.h"

#include "kernels/cpu/gemm/bf16_gemm.h"
#include "kernels/cpu/gemm/gemm_kernels.h"
#include "tests/kernels/cpu/fixture.h"

namespace plait::cpu {
namespace {

PLAIT_TEST_ON_EACH_TARGET(GemmTest);

Floats packed(const MatrixView& matrix) {
  Floats result(packed_size(matrix.rows, matrix.columns), kNan);
  pack(matrix, {0, panel_count(matrix.columns)}, result.data());
  return result;
}

TEST_P(GemmTest, EqualsTheSumOfProductsWithEveryEpilogue) {
  for (int trial = 0; trial < 120; ++trial) {
    const Index rows = pick(0, 20);
    const Index size_k = trial % 10 == 0 ? pick(513, 1100) : pick(0, 40);
    const Index columns = pick(0, 140);
    const Index left_stride = size_k + pick(0, 3);
    const Index stride = columns + pick(0, 3);
    const bool transposed = pick(0, 1) == 1;
    const Floats left = random(rows * left_stride);
    const Floats right = random(size_k * columns);
    const Floats bias = random(pick(0, 1) * columns);
    const Floats residual = random(pick(0, 1) * rows * stride);
    const auto activation = static_cast<Activation>(pick(0, 5));
    const MatrixView view{right.data(), size_k, columns, transposed ? 1 : columns,
                          transposed ? size_k : 1};

    // The gaps between rows must keep their NaNs.
    Doubles expected(rows * stride, kNan);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) {
        double sum =
            (bias.empty() ? 0.0 : bias[j]) + (residual.empty() ? 0 : residual[i * stride + j]);
        for (Index k = 0; k < size_k; ++k) {
          sum += double{left[i * left_stride + k]} *
                 right[k * view.row_stride + j * view.column_stride];
        }
        expected[i * stride + j] = activated(activation, sum);
      }
    }

    Floats output(rows * stride, kNan);
    const Floats weights = packed(view);
    gemm({left.data(),
          left_stride,
          weights.data(),
          size_k,
          columns,
          output.data(),
          stride,
          {bias.empty() ? nullptr : bias.data(), residual.empty() ? nullptr : residual.data(),
           activation}},
         {0, rows}, {0, panel_count(columns)});
    ASSERT_TRUE(near(output, expected, 1e-7 * static_cast<double>(size_k + 10)))
        << rows << " x " << size_k << " x " << columns;
  }
}

TEST_P(GemmTest, GivesARowTheSameBitsAloneAndInAnySplit) {
  for (int trial = 0; trial < 20; ++trial) {
    const Index rows = trial == 0 ? 530 : pick(1, 50);
    const Index size_k = trial % 4 == 1 ? pick(513, 1600) : pick(1, 70);
    const Index columns = pick(1, 200);
    const Floats left = random(rows * size_k);
    const Floats bias = random(columns);
    const Floats weights = packed({random(size_k * columns).data(), size_k, columns, columns});
    const Range panels{0, panel_count(columns)};
    Gemm problem{
        left.data(),    size_k,
        weights.data(), size_k,
        columns,        nullptr,
        columns,        {.bias = bias.data(), .activation = static_cast<Activation>(pick(0, 5))}};

    problem.short_sums = trial % 3 == 1;

    Floats whole(rows * columns);
    problem.output = whole.data();
    gemm(problem, {0, rows}, panels);

    Floats split(rows * columns);
    problem.output = split.data();
    const Index row_parts = pick(1, 7);
    const Index panel_parts = pick(1, 3);
    for (Index i = 0; i < row_parts * panel_parts; ++i) {
      gemm(problem, Range{0, rows}.part(i % row_parts, row_parts),
           panels.part(i / row_parts, panel_parts));
    }
    ASSERT_TRUE(same_bits(split, whole));

    Floats alone(rows * columns);
    for (Index row = 0; row < rows; ++row) {
      problem.left = &left[row * size_k];
      problem.output = &alone[row * columns];
      gemm(problem, {0, 1}, panels);
    }
    ASSERT_TRUE(same_bits(alone, whole));
  }
}

TEST_P(GemmTest, MayWriteOverItsResidualUpToTheSinglePassK) {
  constexpr Index kSizeK = kSinglePassK;
  constexpr Index kColumns = 277;
  const Floats weights = packed({random(kSizeK * kColumns).data(), kSizeK, kColumns, kColumns});
  for (const Index rows : {1, 3, 13}) {
    const Floats left = random(rows * kSizeK);
    Floats residual = random(rows * kColumns);
    Floats apart(residual.size());
    for (Floats* output : {&apart, &residual}) {
      gemm({left.data(),
            kSizeK,
            weights.data(),
            kSizeK,
            kColumns,
            output->data(),
            kColumns,
            {.residual = residual.data()}},
           {0, rows}, {0, panel_count(kColumns)});
    }
    EXPECT_TRUE(same_bits(residual, apart));
  }
}

TEST_P(GemmTest, KeepsManySmallProductsAfterALargeOne) {
  constexpr Index kSizeK = 4096;
  constexpr float kUnderHalfABit = 5e-8F;
  Floats left(kSizeK, kUnderHalfABit);
  left[0] = 1;
  const Floats weights = packed({Floats(kSizeK, 1).data(), kSizeK, 1, 1});
  Floats output(1);
  gemm({left.data(), kSizeK, weights.data(), kSizeK, 1, output.data(), 1}, {0, 1}, {0, 1});
  EXPECT_TRUE(near(output, {1 + (kSizeK - 1) * double{kUnderHalfABit}}, 2e-5));
}

TEST_P(GemmTest, KeepsANanInItsRowThroughRelu) {
  const Floats left{kNan, 1, -1};
  const Floats weights = packed({Floats{2, -3}.data(), 1, 2, 2});
  Floats output(6);
  gemm({left.data(), 1, weights.data(), 1, 2, output.data(), 2, {.activation = Activation::relu}},
       {0, 3}, {0, 1});
  EXPECT_TRUE(near(output, {kNan, kNan, 2, 0, 0, 3}, 0));
}

/// The imitation, and where it has the instruction, 0 for the CPU's best target.
std::vector<std::int64_t> bf16_targets() {
  if (has_bf16_gemm()) return {HWY_SSE2, 0};
  return {HWY_SSE2};
}

using Bf16GemmTest = TargetTest;
INSTANTIATE_TEST_SUITE_P(, Bf16GemmTest, testing::ValuesIn(bf16_targets()));

TEST_P(Bf16GemmTest, SumsTheRoundedOperandsAndGivesARowTheSameBitsAlone) {
  const auto rounded = [](float value) {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return std::ldexp(std::nearbyint(fraction * 256) / 256, exponent);
  };
  for (int trial = 0; trial < 20; ++trial) {
    const Index rows = pick(1, 20);
    const Index pairs = trial % 10 == 0 ? pick(513, 700) : pick(0, 40);
    const Index size_k = 2 * pairs;
    const Index columns = pick(1, 290);
    Floats left = random(rows * size_k);
    const Floats right = random(size_k * columns);
    const Floats bias = random(columns);
    Doubles expected(rows * columns);
    for (Index i = 0; i < rows * columns; ++i) {
      expected[i] = bias[i % columns];
      for (Index k = 0; k < size_k; ++k)
        expected[i] +=
            rounded(left[i / columns * size_k + k]) * rounded(right[k * columns + i % columns]);
    }

    const Range panels{0, panel_count(columns)};
    Floats weights(packed_size(pairs, columns), kNan);
    gemm_kernel(GemmType::bf16).pack({right.data(), size_k, columns, columns}, weights.data());
    Floats paired(rows * pairs, kNan);
    pair_rows(left.data(), rows, size_k, paired.data());
    Floats together(rows * columns);
    Gemm problem{paired.data(), pairs,           weights.data(), pairs,
                 columns,       together.data(), columns,        {bias.data()}};
    bf16_gemm(problem, {0, rows}, panels);
    ASSERT_TRUE(near(together, expected, 1e-7 * static_cast<double>(size_k + 10)));

    Floats alone(rows * columns);
    problem.output = alone.data();
    for (Index row = 0; row < rows; ++row) bf16_gemm(problem, {row, row + 1}, panels);
    ASSERT_TRUE(same_bits(alone, together));
  }
}

}  // namespace
}  // namespace plait::cpu
