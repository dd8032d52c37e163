#include "runtime/generate/sampler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "tests/support/onnx_writer.h"

namespace plait::generate {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pair;
using Floats = std::vector<float>;

constexpr float kInf = std::numeric_limits<float>::infinity();

/// Logits whose softmax is 0.05, 0.4, 0.1, 0.25 and 0.2.
Floats logits() {
  Floats values{0.05F, 0.4F, 0.1F, 0.25F, 0.2F};
  for (float& value : values) value = std::log(value) + 2;
  return values;
}

Token choose(const GenerateOptions& options, Floats values,
             const std::vector<std::int64_t>& seen = {}) {
  return Sampler(options, {}, std::ssize(values)).choose(seen, values);
}

/// Pearson's test of 4,000 draws against `weights`, at the level of 0.1% for 4 degrees of freedom.
testing::AssertionResult draws_follow(GenerateOptions options, const std::vector<double>& weights,
                                      const std::vector<std::int64_t>& seen = {}) {
  constexpr int kDraws = 4000;
  options.seed = 1;
  Sampler sampler(options, {}, 5);
  std::vector<int> counts(5);
  for (int i = 0; i < kDraws; ++i) {
    Floats values = logits();
    ++counts[sampler.choose(seen, values).id];
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double statistic = 0;
  for (int i = 0; i < 5; ++i) {
    const double expected = kDraws * weights[i] / total;
    if (counts[i] > 0 || expected > 0) statistic += std::pow(counts[i] - expected, 2) / expected;
  }
  return testing::AssertionResult(statistic < 18.47) << testing::PrintToString(counts);
}

TEST(Sampler, PresenceAndFrequencyPenaltiesCountOnlyGeneratedTokens) {
  const auto four_of = [](const GenerateOptions& options) {
    Sampler sampler(options, {}, 3);
    std::vector<std::int64_t> tokens{0, 0, 0};
    for (int i = 0; i < 4; ++i) {
      Floats values{3, 2.5F, 0};
      tokens.push_back(sampler.choose(tokens, values).id);
    }
    return std::vector(tokens.begin() + 3, tokens.end());
  };
  EXPECT_THAT(four_of({.presence_penalty = 1}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(four_of({.frequency_penalty = 1}), ElementsAre(0, 1, 0, 1));
}

TEST(Sampler, TemperatureRaisesTheProbabilitiesToItsInverse) {
  EXPECT_TRUE(draws_follow({.temperature = 1}, {5, 40, 10, 25, 20}));
  EXPECT_TRUE(draws_follow({.temperature = 0.5}, {25, 1600, 100, 625, 400}));
  EXPECT_FALSE(draws_follow({.temperature = 1.25}, {5, 40, 10, 25, 20}));
  EXPECT_TRUE(draws_follow({.temperature = 1e-38F}, {0, 1, 0, 0, 0}));
}

TEST(Sampler, TopKKeepsTheLikeliest) {
  EXPECT_TRUE(draws_follow({.temperature = 1, .top_k = 3}, {0, 40, 0, 25, 20}));
  EXPECT_TRUE(draws_follow({.temperature = 1, .top_k = 9}, {5, 40, 10, 25, 20}));
}

TEST(Sampler, TopPKeepsTheTokenThatCrossesIt) {
  EXPECT_TRUE(draws_follow({.temperature = 1, .top_p = 0.64F}, {0, 40, 0, 25, 0}));
  EXPECT_TRUE(draws_follow({.temperature = 1, .top_p = 0.66F}, {0, 40, 0, 25, 20}));
  EXPECT_TRUE(draws_follow({.temperature = 1, .top_p = 0}, {0, 1, 0, 0, 0}));
  EXPECT_TRUE(draws_follow({.temperature = 1, .top_p = 1e-9F}, {0, 1, 0, 0, 0}));
  // After top-k, the first two have 65 of 85.
  EXPECT_TRUE(draws_follow({.temperature = 1, .top_k = 3, .top_p = 0.75F}, {0, 40, 0, 25, 0}));
}

TEST(Sampler, MinPIsAShareOfTheLikeliestAfterTheTemperature) {
  EXPECT_TRUE(draws_follow({.temperature = 1, .min_p = 0.24F}, {0, 40, 10, 25, 20}));
  EXPECT_TRUE(draws_follow({.temperature = 0.5, .min_p = 0.26F}, {0, 1600, 0, 625, 0}));
}

TEST(Sampler, ABiasMultipliesAProbability) {
  EXPECT_TRUE(draws_follow({.logit_bias = {{0, std::log(6.0F)}, {1, -kInf}}, .temperature = 1},
                           {30, 0, 10, 25, 20}));
}

TEST(Sampler, ThePenaltyLowersEachSeenLogitOnceWhateverItsSign) {
  const Floats x = logits();
  EXPECT_TRUE(draws_follow(
      {.repetition_penalty = 2, .temperature = 1},
      {std::exp(x[0] * 2), std::exp(x[1] / 2), std::exp(x[2]), std::exp(x[3]), std::exp(x[4])},
      {1, 0, 1, 1}));
}

TEST(Sampler, GreedyTakesTheFirstOfTheLargestAndInfinityWins) {
  EXPECT_EQ(choose({}, {-kInf, 3, 1, 3}).id, 1);
  EXPECT_EQ(choose({.temperature = 2}, {5, 3, kInf, 3}).id, 2);
}

TEST(Sampler, LogProbabilitiesAreTheModelsOwn) {
  const Token token = choose({.logit_bias = {{2, 9}}, .log_probabilities = 2}, logits());
  EXPECT_EQ(token.id, 2);
  EXPECT_NEAR(token.log_probability.value_or(1), std::log(0.1), 1e-6);
  EXPECT_THAT(token.likeliest, ElementsAre(Pair(1, FloatNear(std::log(0.4F), 1e-6F)),
                                           Pair(3, FloatNear(std::log(0.25F), 1e-6F))));
}

TEST(Sampler, NamesWhatIsWrong) {
  const auto fault = [](const GenerateOptions& options, const Floats& values = logits()) {
    return onnx::test::fault_of([&] { choose(options, values); });
  };
  EXPECT_THAT(fault({}, {1, NAN, 2}), HasSubstr("token 1 is NaN in the model's output"));
  EXPECT_THAT(fault({.logit_bias = {{0, -kInf}}}, {1}),
              HasSubstr("masked after the request's bias"));
  EXPECT_THAT(fault({.logit_bias = {{5, 1}}}),
              HasSubstr("token 5, but the model's are from 0 to 4"));
  EXPECT_THAT(fault({.logit_bias = {{1, NAN}}}), HasSubstr("logit_bias of token 1"));
  EXPECT_THAT(fault({.repetition_penalty = 0}), HasSubstr("repetition_penalty is 0"));
  EXPECT_THAT(fault({.temperature = NAN}), HasSubstr("temperature is"));
  EXPECT_THAT(fault({.top_k = -1}), HasSubstr("top_k is -1"));
  EXPECT_THAT(fault({.top_p = -1}), HasSubstr("top_p is -1"));
  EXPECT_THAT(fault({.frequency_penalty = 3}), HasSubstr("frequency_penalty is 3"));
  EXPECT_THAT(fault({.min_p = 2}), HasSubstr("min_p is 2"));
  EXPECT_THAT(fault({.log_probabilities = 101}), HasSubstr("from 0 to 100"));
}

}  // namespace
}  // namespace plait::generate
