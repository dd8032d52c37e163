// Kernels that reduce along an axis: norms, softmax and sums.

#include "kernels/cpu/reduce/normalize.h"
#include "kernels/cpu/reduce/reduce.h"
#include "tests/kernels/cpu/fixture.h"

namespace plait::cpu {
namespace {

PLAIT_TEST_ON_EACH_TARGET(RowTest);

Floats normalized(Floats row) {
  layer_norm({.width = std::ssize(row), .epsilon = 1e-5F}, row.data(), row.data(), {0, 1});
  return row;
}

Floats softmaxed(Floats row) {
  softmax(std::ssize(row), row.data(), row.data(), {0, 1});
  return row;
}

TEST_P(RowTest, LayerNormEqualsItsDefinition) {
  for (const Index width : {0, 1, 3, 8, 31, 64, 100, 384, 20001}) {
    const Floats input = random(3 * width, 5);
    const Floats scale = random(width);
    const Floats shift = random(width);
    Doubles expected;
    for (Index first = 0; first < 3 * width; first += width) {
      const auto count = static_cast<double>(width);
      double mean = 0;
      double variance = 0;
      for (Index i = 0; i < width; ++i) mean += input[first + i] / count;
      for (Index i = 0; i < width; ++i) variance += std::pow(input[first + i] - mean, 2) / count;
      for (Index i = 0; i < width; ++i) {
        expected.push_back((input[first + i] - mean) / std::sqrt(variance + 0.01) * scale[i] +
                           shift[i]);
      }
    }
    Floats output(input.size());
    for (const Range rows : {Range{0, 1}, Range{1, 3}}) {
      layer_norm({width, 0.01F, scale.data(), shift.data()}, input.data(), output.data(), rows);
    }
    EXPECT_TRUE(near(output, expected, 1e-6)) << width;
  }
}

TEST_P(RowTest, LayerNormSurvivesALargeMean) {
  EXPECT_TRUE(
      near(normalized({40000, 40001, 40002, 40003}), {-1.3416, -0.4472, 0.4472, 1.3416}, 1e-4));
  EXPECT_TRUE(near(normalized({16000000, 16000001}), {-1, 1}, 1e-4));
  EXPECT_TRUE(near(normalized(Floats(256, 1234)), Doubles(256), 0));
  EXPECT_TRUE(near(normalized(Floats(301, 1234.567F)), Doubles(301), 0));
}

TEST_P(RowTest, SoftmaxEqualsItsDefinition) {
  for (const Index width : {0, 1, 3, 8, 31, 64, 1000}) {
    Floats row = random(width, 4);
    for (float& value : row) value -= 1000;
    EXPECT_TRUE(near(softmaxed(row), softmax_of({row.begin(), row.end()}), 0, 5e-7)) << width;
  }
}

TEST_P(RowTest, SoftmaxTreatsInfinitiesAndNanAsItsDefinitionDoes) {
  EXPECT_TRUE(near(softmaxed({-kInf, 2, 2}), {0, 0.5, 0.5}, 0));
  EXPECT_TRUE(near(softmaxed({-kInf, -kInf}), {kNan, kNan}, 0));
  EXPECT_TRUE(near(softmaxed({1, kNan, 2}), {kNan, kNan, kNan}, 0));
}

TEST_P(RowTest, SumsAnAxisInAnySplit) {
  for (int trial = 0; trial < 40; ++trial) {
    const Index outer = pick(1, 4);
    const AxisSum sum{.terms = trial == 0 ? 0 : pick(1, 600),
                      .inner = trial % 2 == 0 ? 1 : pick(2, 40),
                      .divisor = 8};
    const Floats input = random(outer * sum.terms * sum.inner);
    Doubles expected(outer * sum.inner);
    for (Index i = 0; i < std::ssize(input); ++i) {
      expected[i / sum.inner / sum.terms * sum.inner + i % sum.inner] += input[i] / 8.0;
    }
    Floats output(expected.size(), kNan);
    for (Index part = 0; part < 3; ++part) {
      sum_axis(sum, input.data(), output.data(), Range{0, outer * sum.inner}.part(part, 3));
    }
    ASSERT_TRUE(near(output, expected, 5e-6));
  }
}

}  // namespace
}  // namespace plait::cpu
