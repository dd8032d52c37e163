#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "kernels/cpu/elementwise/activation.h"

namespace plait::cpu {

using Index = std::int64_t;
using Floats = std::vector<float>;
using Doubles = std::vector<double>;

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Runs each test on every instruction set that was compiled and that this CPU has.
class TargetTest : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  /// From `low` to `high`, both included.
  Index pick(Index low, Index high) {
    return std::uniform_int_distribution<Index>(low, high)(generator_);
  }

  /// Exactly `count` floats, so that a sanitizer sees any access beyond them.
  Floats random(Index count, float limit = 1) {
    std::uniform_real_distribution<float> distribution(-limit, limit);
    Floats values(count);
    for (float& value : values) value = distribution(generator_);
    return values;
  }

 private:
  std::minstd_rand generator_{static_cast<unsigned>(GetParam() % 1009)};
};

#define PLAIT_TEST_ON_EACH_TARGET(Suite)                                                    \
  using Suite = TargetTest;                                                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           [](const auto& test) { return hwy::TargetName(test.param); })

/// Within `absolute` + `relative` × |expected|. NaNs and infinities must be the same.
inline testing::AssertionResult near(const Floats& actual, const Doubles& expected, double absolute,
                                     double relative = 0) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double want = expected[i];
    const bool good = std::isnan(want) ? std::isnan(actual[i])
                      : std::isinf(static_cast<float>(want))
                          ? actual[i] == static_cast<float>(want)
                          : std::abs(actual[i] - want) <= absolute + relative * std::abs(want);
    if (!good) {
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << " instead of " << want;
    }
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult same_bits(const Floats& first, const Floats& second) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  const auto [left, right] = std::ranges::mismatch(first, second, {}, bits, bits);
  if (left == first.end() && right == second.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "they differ at element " << left - first.begin();
}

inline double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu_erf: return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::tanh: return std::tanh(x);
  }
  return x;
}

inline Doubles softmax_of(Doubles row) {
  double largest = -kInf;
  for (const double value : row) largest = std::max(largest, value);
  double total = 0;
  for (double& value : row) total += value = std::exp(value - largest);
  for (double& value : row) value /= total;
  return row;
}

}  // namespace plait::cpu
