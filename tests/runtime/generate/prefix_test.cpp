#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "base/fault.h"
#include "plait/plait.h"
#include "tests/runtime/generate/requests.h"
#include "tests/support/memory_limit.h"
#include "tests/support/tensors.h"

namespace plait::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t kPage = TinyDecoder::kPageBytes;

/// The start of one long text, and then `own` tokens that depend on `kind`.
Ids prompt_with(std::int64_t common, std::int64_t own = 0, std::int64_t kind = 1) {
  Ids ids = prompt_of(500);
  ids.resize(common + own);
  for (std::int64_t i = common; i < common + own; ++i)
    ids[i] = (ids[i] + kind) % TinyDecoder::kVocabulary;
  return ids;
}

std::int64_t cached(const Generator& generator, const Ids& prompt, GenerateOptions options = {}) {
  options.max_tokens = 2;
  options.log_probabilities = 0;
  const Generation generation = generator.generate(prompt, options);
  expect_the_definition(generation, prompt, 2);
  return generation.cached_tokens();
}

/// Returns when the generator is done with all requests that have ended, but for one of one page.
void settle(const Generator& generator) { ids_of(generator.generate({1}, {.max_tokens = 1})); }

TEST(Prefixes, WholePagesOfAnEarlierPromptAreReused) {
  for (const auto form : {TinyDecoder::plain, TinyDecoder::group_query, TinyDecoder::one_token}) {
    const Generator generator = load(TinyDecoder(form));
    EXPECT_EQ(cached(generator, prompt_with(260)), 0);
    EXPECT_EQ(cached(generator, prompt_with(257, 9)), 256);
    EXPECT_EQ(cached(generator, prompt_with(255, 9)), 128);
    EXPECT_EQ(cached(generator, prompt_with(127, 9)), 0);
    // The last token is always computed.
    EXPECT_EQ(cached(generator, prompt_with(256)), 128);
  }
}

TEST(Prefixes, APageCountsOnlyBehindTheSameTokens) {
  const Generator generator = load(TinyDecoder());
  const Ids first = prompt_with(300);
  Ids second = first;
  second[0] = (second[0] + 1) % TinyDecoder::kVocabulary;
  cached(generator, first);
  cached(generator, Ids(second.begin(), second.begin() + 130));
  EXPECT_EQ(cached(generator, second), 128);
}

TEST(Prefixes, GeneratedTokensAreNotReused) {
  const Generator generator = load(TinyDecoder());
  Ids all = prompt_with(120);
  for (const Token& token : generator.generate(all, {.max_tokens = 20})) all.push_back(token.id);
  EXPECT_EQ(cached(generator, all), 0);
}

TEST(Prefixes, AreSharedOnlyUnderAnEqualSalt) {
  const Generator generator = load(TinyDecoder());
  Hold hold(generator);
  std::vector<Generation> together;
  for (const char* salt : {"a", "b"})
    together.push_back(generator.generate(prompt_with(140), {.max_tokens = 1, .cache_salt = salt}));
  hold.release();
  for (const Generation& generation : together) {
    ids_of(generation);
    EXPECT_EQ(generation.cached_tokens(), 0);
  }
  EXPECT_EQ(cached(generator, prompt_with(140)), 0);
  EXPECT_EQ(cached(generator, prompt_with(140), {.cache_salt = "a"}), 128);
}

TEST(Prefixes, ASaltHasALimit) {
  const Generator generator = load(TinyDecoder());
  const auto error_with = [&](std::size_t bytes) {
    return error_of([&] { generator.generate({1}, {.cache_salt = std::string(bytes, 'x')}); });
  };
  EXPECT_EQ(error_with(1024), "no error");
  EXPECT_EQ(error_with(1025), "cache_salt has 1025 bytes, and may have 1024");
}

TEST(Prefixes, APromptThatIsNotToBeCachedLeavesNothing) {
  const Generator generator = load(TinyDecoder());
  cached(generator, prompt_with(300), {.cache_prompt = false});
  settle(generator);
  EXPECT_EQ(used(base::Use::prefixes), 0);
  EXPECT_EQ(cached(generator, prompt_with(300)), 0);
  settle(generator);
  EXPECT_EQ(used(base::Use::prefixes), 2 * kPage);
  // It still uses what others have left, and leaves that.
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(cached(generator, prompt_with(300), {.cache_prompt = false}), 256);
    settle(generator);
  }
}

TEST(Prefixes, ChoicesPrefillOnceAndEachHasItsOwnTokens) {
  const TinyDecoder file;
  const auto options = [](int seed) {
    GenerateOptions sampled{.max_tokens = 6, .temperature = 2, .seed = seed};
    sampled.logit_bias = {{3, 1}};
    sampled.log_probabilities = 0;
    sampled.cache_prompt = false;
    return sampled;
  };
  for (const std::int64_t length : {5, 128, 260}) {
    const Generator generator = load(file);
    const std::int64_t before = calls_of(generator, "paged_attention");
    Hold hold(generator);
    std::vector<Generation> choices;
    for (int i = 0; i < 3; ++i)
      choices.push_back(generator.generate(prompt_with(length), options(i)));
    hold.release();
    const std::vector bits{bits_of(choices[0]), bits_of(choices[1]), bits_of(choices[2])};
    EXPECT_EQ(calls_of(generator, "paged_attention") - before, 1 + (length + 127) / 128 + 3 * 5);
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(choices[i].cached_tokens(), i == 0 ? 0 : length);
      EXPECT_EQ(bits[i], bits_of(load(file).generate(prompt_with(length), options(i))));
    }
  }
}

TEST(Prefixes, RequestsInFlightHoldACommonPageOnce) {
  // Alone, each needs three.
  const Generator generator = load(TinyDecoder(), {.kv_cache_bytes = 6 * kPage});
  const std::int64_t before = calls_of(generator, "linear");
  std::size_t most = 0;
  Hold hold(generator);
  std::vector<Generation> running;
  for (int kind = 1; kind <= 4; ++kind) {
    running.push_back(generator.generate(
        prompt_with(256, 4, kind),
        {.max_tokens = 9, .on_ready = [&] { most = std::max(most, used(base::Use::caches)); }}));
  }
  hold.release();
  std::vector<std::int64_t> counts;
  for (const Generation& generation : running) {
    ids_of(generation);
    counts.push_back(generation.cached_tokens());
  }
  settle(generator);
  EXPECT_THAT(counts, ElementsAre(0, 256, 256, 256));
  EXPECT_EQ(most, 6 * kPage);
  EXPECT_EQ(calls_of(generator, "linear") - before, 1 + 3 + 8 + 1) << "all four run together";
}

TEST(Prefixes, ThoseUsedLongestAgoGoFirstFromTheirEnds) {
  const Generator generator = load(TinyDecoder(), {.kv_cache_bytes = 5 * kPage});
  const auto of = [&](int kind, std::int64_t length) {
    return cached(generator, prompt_with(0, length, kind));
  };
  of(1, 260);
  of(2, 260);
  EXPECT_EQ(of(1, 260), 256);
  of(3, 130);
  EXPECT_EQ(of(1, 260), 256);
  EXPECT_EQ(of(2, 260), 128);
}

TEST(Prefixes, GiveTheirMemoryToAnotherModel) {
  const Generator generator = load(TinyDecoder());
  const Model model = compile_text("input %x: u8[n] %y = bit_not(%x) output %y");
  constexpr std::size_t kRoom = 400 * kPage;
  const MemoryLimit limit(kRoom);
  for (int kind = 0; kind < 8; ++kind) cached(generator, prompt_with(0, 260, kind));
  settle(generator);
  ASSERT_GE(used(base::Use::prefixes), 2 * kPage);
  EXPECT_EQ(model.infer({{"x", Tensor(DataType::u8, {kRoom - kPage})}})[0].size(), kRoom - kPage);
  EXPECT_EQ(used(base::Use::prefixes), 0);
  EXPECT_EQ(cached(generator, prompt_with(0, 260, 7)), 0);
}

TEST(Prefixes, NoMixOfRequestsChangesABit) {
  const TinyDecoder file;
  const Generator fresh = load(file);
  const Generator busy = load(file, {.kv_cache_bytes = 7 * kPage});
  std::mt19937 random(20);
  const auto pick = [&](std::initializer_list<int> values) {
    return values.begin()[random() % values.size()];
  };
  struct Request {
    Ids prompt;
    GenerateOptions options;
    Generation generation;
  };
  std::vector<Request> requests;
  for (int i = 0; i < 40; ++i) {
    const int common = pick({1, 126, 128, 256});
    const int own = pick({0, 2, 128});
    const Ids prompt = prompt_with(common, own, pick({1, 2}));
    GenerateOptions options{.max_tokens = pick({1, 4}), .temperature = 1, .seed = i};
    options.log_probabilities = 0;
    options.priority = pick({0, 0, 1});
    options.cache_prompt = pick({0, 1, 1}) == 1;
    requests.push_back({prompt, options, busy.generate(prompt, options)});
    if (i % 7 == 0) busy.generate(prompt);  // It is dropped, and so cancelled.
    if (i % 5 == 0) requests.back().generation.wait_for(std::chrono::seconds(60));
  }
  std::int64_t reused = 0;
  for (int i = 0; auto& [prompt, options, generation] : requests) {
    options.cache_salt = base::str(++i);
    EXPECT_EQ(bits_of(generation), bits_of(fresh.generate(prompt, options))) << i;
    reused += generation.cached_tokens();
  }
  EXPECT_GT(reused, 0);
}

TEST(Pages, HaveSixteenBitsWherePrecisionAllows) {
  for (const auto& [precision, rounding] :
       {std::pair(Precision::f16, 0x1p-11), std::pair(Precision::bf16, 0x1p-8)}) {
    const Generator generator = load(TinyDecoder(), {.compile = {.precision = precision}});
    EXPECT_THAT(generator.describe(), HasSubstr("paged_attention"));
    Ids all = prompt_with(260);
    for (const Token& token : generator.generate(all, {.max_tokens = 3, .log_probabilities = 0})) {
      EXPECT_NEAR(token.log_probability.value_or(1), TinyDecoder::log_probabilities(all)[token.id],
                  32 * rounding);
      all.push_back(token.id);
    }
    settle(generator);
    EXPECT_EQ(used(base::Use::prefixes), 2 * kPage / 2);
  }
}

}  // namespace
}  // namespace plait::test
