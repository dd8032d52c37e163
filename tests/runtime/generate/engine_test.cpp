#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <deque>
#include <future>
#include <sstream>
#include <thread>

#include "base/fault.h"
#include "plait/plait.h"
#include "tests/runtime/generate/requests.h"
#include "tests/support/memory_limit.h"
#include "tests/support/tensors.h"

namespace plait::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class EachForm : public testing::TestWithParam<TinyDecoder::Form> {};
INSTANTIATE_TEST_SUITE_P(, EachForm,
                         testing::Values(TinyDecoder::plain, TinyDecoder::group_query,
                                         TinyDecoder::one_token, TinyDecoder::merged));

TEST(FloatMode, NeitherTheCallersNorACallbacksChangesAToken) {
  const TinyDecoder file;
  const auto sample = [&](int rounding) {
    const LogitsProcessor change = [=](auto /*tokens*/, auto /*logits*/) {
      std::fesetround(rounding);
    };
    std::fesetround(rounding);
    const Generator generator =
        load(file, {.logits_processors = {{"change", [=](const auto&) { return change; }}}});
    GenerateOptions options{.max_tokens = 8};
    options.temperature = 1.5;
    options.seed = 5;
    options.log_probabilities = 0;
    options.on_ready = [=] { std::fesetround(rounding); };
    const auto plain = bits_of(generator.generate(prompt_of(3), options));
    options.logits_processors = {{"change", ""}};
    const auto processed = bits_of(generator.generate(prompt_of(3), options));
    EXPECT_EQ(std::fegetround(), rounding);
    std::fesetround(FE_TONEAREST);
    return std::pair(plain, processed);
  };
  EXPECT_EQ(sample(FE_UPWARD), sample(FE_TONEAREST));
}

TEST_P(EachForm, ContinuesAsThePlainModelDoesWithoutACache) {
  const Generator generator = load(TinyDecoder(GetParam()));
  // The last is cut into chunks.
  for (const std::int64_t length : {1, 5, 131}) expect_the_definition(generator, length, 3);
}

TEST_P(EachForm, ComesFromTheCacheBesideThePlainModel) {
  const TinyDecoder file(GetParam());
  const CompileOptions options{.device = "cpu", .cache_dir = file.path().string() + ".cache"};
  Core().compile(file.path(), options);
  for (int round = 0; round < 2; ++round) {
    const Generator generator(Core(), file.path(), {.compile = options});
    EXPECT_THAT(generator.describe(), HasSubstr("From the cache"));
    EXPECT_EQ(generator.vocabulary_size(), TinyDecoder::kVocabulary);
    expect_the_definition(generator, 131, 3);
  }
  const std::filesystem::directory_iterator entries(options.cache_dir);
  EXPECT_EQ(std::distance(begin(entries), end(entries)), 2);
  std::filesystem::remove_all(options.cache_dir);
}

TEST(Generator, RefusesCompileOptionsThatItCannotUse) {
  const TinyDecoder file;
  const auto error = [&](const CompileOptions& options) {
    return error_of([&] { Generator(Core(), file.path(), {.compile = options}); });
  };
  EXPECT_THAT(error({.streams = 2}), HasSubstr("compile.streams"));
  EXPECT_THAT(error({.queue_limit = 5}), HasSubstr("compile.queue_limit"));
  EXPECT_THAT(error({.group_wait = std::chrono::seconds(1)}), HasSubstr("compile.group_wait"));
  EXPECT_THAT(error({.dimensions = {{"past", {0, 9}}}}), HasSubstr("compile.dimensions"));
  EXPECT_THAT(error({.outputs = {"logits"}}), HasSubstr("compile.outputs"));
}

TEST_P(EachForm, NoStepCopiesThePast) {
  const std::string report = load(TinyDecoder(GetParam())).describe();
  EXPECT_THAT(report, HasSubstr("paged_attention -> "));
  std::istringstream lines(report);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" -> f32[") != std::string::npos)
      EXPECT_THAT(line, testing::Not(HasSubstr("past, "))) << report;
  }
}

TEST(Generator, ASeedGivesTheSameBitsAloneWovenAndAfterGivingWay) {
  const TinyDecoder file;
  const auto options = [](int i) {
    return GenerateOptions{.max_tokens = 12, .temperature = 1, .seed = i, .log_probabilities = 0};
  };
  const auto products = [](const Generator& generator) { return calls_of(generator, "linear"); };
  const Generator alone = load(file);
  for (const std::size_t room : {1000, 30}) {
    const Generator together = load(file, {.kv_cache_bytes = room * TinyDecoder::kTokenBytes});
    const std::int64_t before = products(together);
    Hold hold(together);
    std::vector<Generation> running;
    for (int i = 1; i <= 6; ++i) running.push_back(together.generate(prompt_of(i), options(i)));
    hold.release();
    for (int i = 1; i <= 6; ++i)
      EXPECT_EQ(bits_of(running[i - 1]), bits_of(alone.generate(prompt_of(i), options(i))));
    EXPECT_EQ(products(together) - before == 1 + 12, room == 1000) << products(together);
  }
}

TEST(Generator, CachesOfSeveralGeneratorsShareTheMemoryBudget) {
  const TinyDecoder file;
  const std::array generators{load(file), load(file)};
  const GenerateOptions options{.max_tokens = 300};
  const Ids expected = ids_of(generators[0].generate(prompt_of(1), options));
  {
    const MemoryLimit limit(600 * TinyDecoder::kTokenBytes);
    EXPECT_THAT(error_of([&] { generators[0].generate(prompt_of(461)); }),
                HasSubstr(base::str("needs ", 4 * TinyDecoder::kPageBytes, " bytes")));
    // What it might grow to is no reason to refuse it.
    EXPECT_EQ(ids_of(generators[0].generate(prompt_of(1),
                                            {.max_tokens = 500, .stop_tokens = {expected[0]}}))
                  .size(),
              1);
  }
  // Three quarters are for caches: those of 7 requests, of the 24.
  const std::size_t room = 4000 * TinyDecoder::kTokenBytes;
  const MemoryLimit limit(room);
  std::atomic<std::size_t> most = 0;
  GenerateOptions watched = options;
  watched.on_ready = [&] { most = std::max(most.load(), used(base::Use::caches)); };
  std::vector<Generation> running;
  for (int i = 0; i < 24; ++i) running.push_back(generators[i % 2].generate(prompt_of(1), watched));
  for (const Generation& generation : running) EXPECT_EQ(ids_of(generation), expected);
  EXPECT_THAT(most, testing::AllOf(testing::Ge(room / 4), testing::Le(room)));
}

TEST(Generator, APromptThatOtherCachesLeaveNoMemoryGivesWay) {
  const Generator generator = load(TinyDecoder());
  const GenerateOptions alone{.max_tokens = 3, .cache_prompt = false};
  const Ids expected = ids_of(generator.generate(prompt_of(200), alone));
  // What one such prompt needs depends on the width of the CPU's vectors, and on its cores.
  const auto fits_alone = [&](std::size_t room) {
    const MemoryLimit limit(room);
    return error_of([&] { ids_of(generator.generate(prompt_of(200), alone)); }) == "no error";
  };
  std::size_t room = 400 * TinyDecoder::kTokenBytes;
  for (int tries = 0; tries < 30 && !fits_alone(room); ++tries) room += room / 4;
  const MemoryLimit limit(room + room / 2);
  std::vector<Generation> running;
  for (int i = 0; i < 16; ++i) {
    running.push_back(
        generator.generate(prompt_of(200), {.max_tokens = 3, .cache_salt = base::str(i)}));
  }
  for (const Generation& generation : running) EXPECT_EQ(ids_of(generation), expected);
}

TEST(Generator, ABacklogOfCachesDoesNotKeepALargeRequestWaiting) {
  const Generator generator = load(TinyDecoder());
  const Model model = compile_text("input %x: u8[n] %y = bit_not(%x) output %y");
  const std::size_t room = 4000 * TinyDecoder::kTokenBytes;
  const MemoryLimit limit(room);
  const std::jthread backlog([&](const std::stop_token& stop) {
    int count = 0;
    for (std::deque<Generation> open; !stop.stop_requested(); open.pop_front()) {
      while (open.size() < 20)
        open.push_back(generator.generate(prompt_of(1), {.max_tokens = 100 + 37 * ++count % 300}));
      EXPECT_GE(ids_of(open.front()).size(), 100);
    }
  });
  for (int i = 0; i < 60'000 && used(base::Use::caches) < room / 4; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const Pending large = model.submit({{"x", Tensor(DataType::u8, {room * 9 / 10})}});
  ASSERT_TRUE(large.wait_for(std::chrono::seconds(60)));
  EXPECT_EQ(large.get()[0].size(), room * 9 / 10);
}

TEST(Generator, AHigherPriorityTakesTheCacheAndTheOtherResumes) {
  const Generator generator =
      load(TinyDecoder(), {.kv_cache_bytes = 20 * TinyDecoder::kTokenBytes});
  Hold low(generator, 0, 9);
  std::atomic<bool> low_went_on = false;
  low.request->next();
  const Generation high =
      generator.generate(prompt_of(19), {.max_tokens = 2, .priority = 1, .on_ready = [&] {
                                           low_went_on = low_went_on || low.request->wait_for({});
                                         }});
  low.release();
  // Not `next`, which could take a token before the callback has looked.
  while (!low.request->wait_for(std::chrono::seconds(60))) {
  }
  EXPECT_EQ(ids_of(high).size(), 2U);
  EXPECT_FALSE(low_went_on);
  const Ids whole = ids_of(generator.generate({1}, {.max_tokens = 9}));
  EXPECT_EQ(ids_of(*low.request), Ids(whole.begin() + 1, whole.end()));
}

TEST(Generator, OthersStreamWhileALongPromptIsRead) {
  const Generator generator = load(TinyDecoder());
  Hold streaming(generator, 0, 9);
  std::promise<int> streamed;
  const auto count = [&] {
    int tokens = 0;
    while (streaming.request->wait_for({}) && streaming.request->next()) ++tokens;
    streamed.set_value(tokens);
  };
  const Generation slow = generator.generate(prompt_of(300), {.max_tokens = 1, .on_ready = count});
  streaming.release();
  EXPECT_EQ(streamed.get_future().get(), 1 + 3);
}

TEST(Generator, StopsAtAStopTokenAndAtTheEndOfTheContext) {
  const Generator generator = load(TinyDecoder(), {.context_length = 8});
  const Ids all = ids_of(generator.generate({3, 4, 5}));
  ASSERT_EQ(all.size(), 5U);
  EXPECT_THAT(ids_of(generator.generate({3, 4, 5}, {.stop_tokens = {all[0]}})),
              ElementsAre(all[0]));
}

TEST(Generator, EachProcessorHasItsOwnParametersAndFailsAlone) {
  const auto force = [](std::string_view parameters) -> LogitsProcessor {
    return [step = std::stoi(std::string(parameters))](auto tokens, std::span<float> logits) {
      if (tokens.back() + step >= std::ssize(logits)) throw std::runtime_error("too far");
      logits[tokens.back() + step] = 1e9F;
    };
  };
  const Generator generator = load(TinyDecoder(), {.logits_processors = {{"force", force}}});
  const auto start = [&](const std::string& step) {
    return generator.generate({0}, {.max_tokens = 3, .logits_processors = {{"force", step}}});
  };
  const std::vector running{start("1"), start("20"), start("4")};
  EXPECT_THAT(ids_of(running[0]), ElementsAre(1, 2, 3));
  EXPECT_EQ(running[1].next()->id, 20);
  EXPECT_EQ(error_of([&] { running[1].next(); }), "processor 'force': too far");
  EXPECT_THAT(ids_of(running[2]), ElementsAre(4, 8, 12));
  EXPECT_THAT(error_of([&] { start("x"); }), HasSubstr("processor 'force': "));
}

TEST(Generator, AProcessorThatStallsHoldsUpNoOther) {
  std::promise<void> go;
  const auto stall = [released = go.get_future().share()](std::string_view) -> LogitsProcessor {
    return [released](auto, auto) { released.wait(); };
  };
  const Generator generator = load(TinyDecoder(), {.logits_processors = {{"stall", stall}}});
  const Generation stalled =
      generator.generate({1}, {.max_tokens = 2, .logits_processors = {{"stall", ""}}});
  EXPECT_EQ(ids_of(generator.generate({2}, {.max_tokens = 9})).size(), 9U);
  EXPECT_FALSE(stalled.wait_for({}));
  go.set_value();
  EXPECT_EQ(ids_of(stalled).size(), 2U);
}

TEST(Generator, ACancelledOrDroppedRequestFreesItsPlace) {
  const Generator generator = load(TinyDecoder(), {.queue_limit = 1});
  Hold hold(generator);
  const Generation waiting = generator.generate({1});
  EXPECT_THAT(error_of([&] { generator.generate({1}); }), HasSubstr("the queue is full"));
  waiting.cancel();
  EXPECT_EQ(error_of([&] { waiting.next(); }), "the request was cancelled");
  generator.generate({1});
  const Generation last = generator.generate({1}, {.max_tokens = 2});
  hold.release();
  EXPECT_EQ(ids_of(last).size(), 2U);
}

TEST(Generator, MayBeDroppedByItsOwnCallback) {
  std::promise<void> started;
  std::promise<void> dropped;
  std::optional<Generation> only;
  only =
      load(TinyDecoder())
          .generate({1}, {.max_tokens = 1, .on_ready = [&, ready = started.get_future().share()] {
                            ready.wait();
                            only.reset();
                            dropped.set_value();
                          }});
  const std::future<void> done = dropped.get_future();
  started.set_value();
  EXPECT_EQ(done.wait_for(std::chrono::seconds(60)), std::future_status::ready);
}

TEST(Generator, ADroppedRequestIsNotCalledBack) {
  const Generator generator = load(TinyDecoder());
  std::atomic<int> calls = 0;
  Hold hold(generator);
  generator.generate({1}, {.on_ready = [&] { ++calls; }});
  hold.release();
  EXPECT_EQ(ids_of(generator.generate({1}, {.max_tokens = 2})).size(), 2U);
  EXPECT_EQ(calls, 0);
}

TEST(Generator, RefusesABadRequestAtOnce) {
  const Generator generator =
      load(TinyDecoder(), {.context_length = 50, .kv_cache_bytes = 20 * TinyDecoder::kTokenBytes});
  const auto error = [&](const Ids& prompt, const GenerateOptions& options = {.max_tokens = 1}) {
    return error_of([&] { generator.generate(prompt, options); });
  };
  EXPECT_THAT(error({}), HasSubstr("no tokens"));
  EXPECT_THAT(error(prompt_of(50)),
              HasSubstr("has 50 tokens, and leaves no room in a context of 50"));
  EXPECT_THAT(error(prompt_of(21)), HasSubstr("kv_cache_bytes has room for 20"));
  EXPECT_THAT(error({-1}), HasSubstr("the prompt has the token -1"));
  EXPECT_THAT(error({1}, {.max_tokens = 0}), HasSubstr("max_tokens is 0"));
  EXPECT_THAT(error({1}, {.max_tokens = 1, .logits_processors = {{"json", ""}}}),
              HasSubstr("no processor 'json'"));
}

}  // namespace
}  // namespace plait::test
