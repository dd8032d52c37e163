#include "graph/shape/dim.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "base/fault.h"
#include "graph/shape/dim_program.h"

namespace plait::ir {
namespace {

const Dim kN = Dim::symbol(0);
const Dim kS = Dim::symbol(1);
const std::array<std::string, 2> kNames{"n", "s"};

TEST(Dim, EqualPolynomialsCompareEqual) {
  EXPECT_EQ((kN + 1) * (kN - 1), kN * kN - 1);
  EXPECT_EQ(kN * kS - kS * kN, 0);
  EXPECT_NE(kN, kS);
}

TEST(Dim, DivisionCancelsWhatReshapeLeavesOpen) {
  EXPECT_EQ(floor_div(kN * kS * 384, kN * kS * 32), 12);
  EXPECT_EQ(floor_div((kS + 1) * kN * 6, (kS + 1) * 2), kN * 3);
}

TEST(Dim, NestedStridesBecomeOneDivision) {
  EXPECT_EQ(ceil_div(ceil_div(kS, 2), 2), ceil_div(kS, 4));
}

TEST(Dim, TheLimitsOfInt64ClampAway) {
  EXPECT_EQ(min(kS, std::numeric_limits<std::int64_t>::max()), kS);
  EXPECT_EQ(max(kS, std::numeric_limits<std::int64_t>::min()), kS);
}

TEST(Dim, PrintsAsArithmetic) {
  EXPECT_EQ((kN * kS * 2 - kS - 3).to_string(kNames), "2*n*s - s - 3");
  EXPECT_EQ(Dim(0).to_string(kNames), "0");
}

TEST(Dim, OverflowIsAnError) {
  const std::array<std::int64_t, 2> huge{std::int64_t{1} << 40, std::int64_t{1} << 40};
  EXPECT_THROW(evaluate(kN * kS, huge), Fault);
}

/// Each round uses the size so far three times, as a crop and a skip connection do.
Dim after_layers(int layers) {
  Dim size = kN;
  for (int i = 0; i < layers; ++i)
    size = broadcast(size - min(size, 1), floor_div(size + kS, kS + 1));
  return size;
}

TEST(Dim, SharedPartsCostOnce) {
  const std::array<std::int64_t, 2> symbols{1000, 3};
  std::int64_t expected = 1000;
  Dim cropped = kN;
  for (int i = 0; i < 60; ++i, --expected) cropped = cropped - min(cropped, 1);
  EXPECT_EQ(evaluate(cropped * cropped * cropped, symbols), expected * expected * expected);
  EXPECT_EQ(after_layers(60), after_layers(60));
  EXPECT_LT(after_layers(60).to_string(kNames).size(), 5000);
}

TEST(Dim, NestingPastTheLimitIsRefused) { EXPECT_THROW(after_layers(600), Fault); }

/// An expression beside its value, computed without `Dim`.
struct Sample {
  Dim dim;
  std::int64_t value;
};

Sample random_sample(std::mt19937& random, const std::array<std::int64_t, 2>& symbols, int depth) {
  if (depth == 0 || random() % 5 == 0) {
    const int leaf = static_cast<int>(random() % 4);
    const int constant = static_cast<int>(random() % 13) - 4;
    return leaf < 2 ? Sample{Dim::symbol(leaf), symbols[leaf]} : Sample{constant, constant};
  }
  const auto [a, x] = random_sample(random, symbols, depth - 1);
  const auto [b, y] = random_sample(random, symbols, depth - 1);
  switch (random() % 7) {
    case 0: return {a + b, x + y};
    case 1: return {a - b, x - y};
    case 2: return {a * b, x * y};
    case 3: return {min(a, b), std::min(x, y)};
    case 4: return {max(a, b), std::max(x, y)};
    case 5:
      if (x == y || x == 1 || y == 1) return {broadcast(a, b), x == 1 ? y : x};
      return {a, x};
    default:
      if (y == 0) return {a, x};
      return {floor_div(a, b),
              std::llround(std::floor(static_cast<double>(x) / static_cast<double>(y)))};
  }
}

TEST(Dim, SimplificationKeepsValuesAndBounds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::array<std::int64_t, 2> symbols{static_cast<int>(random() % 9),
                                              static_cast<int>(random() % 9)};
    const auto [a, x] = random_sample(random, symbols, 4);
    const auto [b, y] = random_sample(random, symbols, 2);
    SCOPED_TRACE(str(a.to_string(kNames), " and ", b.to_string(kNames), " at ", symbols));
    ASSERT_EQ(evaluate(a, symbols), x);
    ASSERT_LE(a.lower(), x);
    ASSERT_GE(a.upper(), x);
    ASSERT_TRUE(!always_at_most(a, b) || x <= y);
    ASSERT_TRUE(!never_equal(a, b) || x != y);
  }
}

}  // namespace
}  // namespace plait::ir
