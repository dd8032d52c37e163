#include <thread>

#include "runtime/process/budget.h"
#include "tests/plugins/drivers/fixture.h"
#include "tests/runtime/generate/requests.h"

namespace plait::test {
namespace {

class Generating : public OnDevice {
 protected:
  Generator load(TinyDecoder::Form form, GeneratorOptions options = {}) const {
    options.compile = {.device = device_, .fallback = form == TinyDecoder::with_fallback};
    return {Core(), TinyDecoder(form).path(), std::move(options)};
  }

  /// Returns when the generator is done with all requests that have ended.
  static void settle(const Generator& generator) {
    ids_of(generator.generate({1}, {.max_tokens = 1}));
  }

  /// What the device was asked to do for each token of a request, or for each pass of several.
  struct Costs {
    std::vector<std::size_t> bytes;
    std::vector<int> launches;
  };

  Costs costs_of(const Generator& generator, int requests, std::int64_t tokens) {
    Costs costs;
    const auto note = [&] {
      const std::lock_guard lock(control_.mutex);
      costs.bytes.push_back(std::exchange(control_.copied, 0));
      int& launches = costs.launches.emplace_back();
      for (const auto& [device, count] : std::exchange(control_.launches, {})) launches += count;
    };
    Hold hold(generator);
    std::vector running{generator.generate({1}, {.max_tokens = tokens, .on_ready = note})};
    while (std::ssize(running) < requests)
      running.push_back(generator.generate({std::ssize(running) + 1}, {.max_tokens = tokens}));
    control_.launches.clear();
    hold.release();
    for (const Generation& generation : running) EXPECT_EQ(std::ssize(ids_of(generation)), tokens);
    settle(generator);
    return costs;
  }
};

TEST_F(Generating, ADecoderComesFromTheCacheOfModels) {
  const TinyDecoder file;
  const CompileOptions options{.device = device_, .cache_dir = file.path().string() + ".cache"};
  const auto cached = [&] { return Generator(Core(), file.path(), {.compile = options}); };
  cached();
  const Generator generator = cached();
  EXPECT_THAT(generator.describe(), testing::HasSubstr("From the cache"));
  expect_the_definition(generator, 30, 4);
  std::filesystem::remove_all(options.cache_dir);
}

TEST_F(Generating, ContinuesAsThePlainModelDoesWithoutACache) {
  std::vector forms{TinyDecoder::plain, TinyDecoder::with_fallback};
  if (is_full())
    forms.insert(forms.end(),
                 {TinyDecoder::group_query, TinyDecoder::one_token, TinyDecoder::merged});
  for (const TinyDecoder::Form form : forms) {
    SCOPED_TRACE(form);
    const Generator generator = load(form);
    // The pool moves under the first, and the second prompt is cut into chunks.
    expect_the_definition(generator, 120, 12);
    expect_the_definition(generator, 131, 2);
  }
}

TEST_F(Generating, ThePastStaysWhereItIs) {
  // With them, the table grows whenever another kernel's sizes are seen to vary.
  const Variable without("PLAIT_CUDA_WITHOUT", "graphs");
  for (const auto& [form, requests] : {std::pair(TinyDecoder::plain, 1),
                                       {TinyDecoder::plain, 2},
                                       {TinyDecoder::with_fallback, 1}}) {
    SCOPED_TRACE(testing::Message() << "form " << int{form} << ", " << requests << " at once");
    const Generator generator = load(form);
    EXPECT_EQ(generator.describe().find("Partition 3") != std::string::npos,
              form == TinyDecoder::with_fallback);
    const auto [bytes, launches] = costs_of(generator, requests, 128);
    ASSERT_EQ(bytes.size(), 128U);
    // Each token has a slot, and the causal mask crosses the host between partitions. The first
    // pass may clear records of faults.
    const std::size_t mask = form == TinyDecoder::with_fallback ? 2 * sizeof(float) : 0;
    for (int past = 2; past < 128; ++past)
      ASSERT_EQ(bytes[past], bytes[past - 1] + requests * sizeof(std::int32_t) + mask) << past;
    EXPECT_GE(bytes[1],
              requests * (sizeof(std::int64_t) + sizeof(float) * TinyDecoder::kVocabulary));
    // A kernel could copy it too, but the first pass has no past for one.
    EXPECT_THAT(launches, testing::Each(launches[0]));
  }
}

TEST_F(Generating, APassHasAsManyLaunchesForEightRequestsAsForOne) {
  const Generator generator = load(TinyDecoder::plain);
  const int alone = costs_of(generator, 1, 10).launches.at(8);
  EXPECT_EQ(costs_of(generator, 8, 10).launches.at(8), alone);
}

TEST_F(Generating, StepsReplayAsGraphsThoughEachIsLonger) {
  if (plugin_ != "cuda") GTEST_SKIP() << "only CUDA has graphs";
  const Generator generator = load(TinyDecoder::plain);
  expect_the_definition(generator, 10, 40);
  reset();
  expect_the_definition(generator, 11, 40);
  EXPECT_GE(calls_of("cuGraphLaunch"), 38);
}

TEST_F(Generating, ASeedGivesTheSameBitsAloneWovenAndAfterGivingWay) {
  const auto options = [](int i) {
    return GenerateOptions{.max_tokens = 8, .temperature = 1, .seed = i, .log_probabilities = 0};
  };
  // Three start in that, and only one can go on to a second page.
  for (const std::size_t pages : {8, 3}) {
    const Generator generator =
        load(TinyDecoder::plain, {.kv_cache_bytes = pages * TinyDecoder::kPageBytes});
    Hold hold(generator);
    std::vector<Generation> running;
    for (const int i : {124, 125, 126})
      running.push_back(generator.generate(prompt_of(i), options(i)));
    hold.release();
    const std::vector woven{bits_of(running[0]), bits_of(running[1]), bits_of(running[2])};
    for (const int i : {124, 125, 126})
      EXPECT_EQ(woven[i - 124], bits_of(generator.generate(prompt_of(i), options(i))));
  }
}

TEST_F(Generating, ASharedPrefixGivesTheSameBits) {
  for (const Precision precision : {Precision::f32, Precision::f16}) {
    const Generator generator(Core(), TinyDecoder().path(),
                              {.compile = {.device = device_, .precision = precision}});
    EXPECT_THAT(generator.describe(), testing::HasSubstr("paged_attention"));
    const auto start = [&] {
      return generator.generate(prompt_of(133), {.max_tokens = 3, .log_probabilities = 0});
    };
    Hold hold(generator);
    std::vector running{start(), start()};
    hold.release();
    const auto computed = bits_of(running[0]);
    EXPECT_NEAR(computed[0].second.value_or(1),
                TinyDecoder::log_probabilities(prompt_of(133))[computed[0].first],
                precision == Precision::f32 ? 1e-4 : 0x1p-6);
    EXPECT_EQ(bits_of(running[1]), computed);
    EXPECT_EQ(running[1].cached_tokens(), 133);
    const Generation later = start();
    EXPECT_EQ(bits_of(later), computed);
    EXPECT_EQ(later.cached_tokens(), 128);
  }
}

TEST_F(Generating, CrossAttentionsKeysCrossToTheDeviceOnce) {
  const Generator generator = load(TinyDecoder::with_encoder);
  const auto bytes_of_a_step = [&](const Ids& source) {
    std::vector<std::size_t> bytes;
    const auto note = [&] {
      const std::lock_guard lock(control_.mutex);
      bytes.push_back(std::exchange(control_.copied, 0));
    };
    GenerateOptions options{.max_tokens = 3, .log_probabilities = 0, .on_ready = note};
    options.encoder_inputs = encoder_inputs(source);
    expect_the_definition(generator.generate({0}, options), {0}, 3, source);
    return bytes.at(1);
  };
  EXPECT_EQ(bytes_of_a_step(prompt_of(2)), bytes_of_a_step(prompt_of(40)));
}

TEST_F(Generating, ThePoolKeepsToItsBudgetAndIsFreedForOthers) {
  if (plugin_ == "opencl") GTEST_SKIP() << "its memory is not counted";
  constexpr std::size_t kPages = 6;
  const Generator generator =
      load(TinyDecoder::plain, {.kv_cache_bytes = kPages * TinyDecoder::kPageBytes});
  for (int length = 130; length < 138; ++length) expect_the_definition(generator, length, 1);
  const core::Budget& budget = *core::Budget::of_device(device_);
  for (int i = 0; i < 60'000 && budget.used(base::Use::caches) > 0; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_EQ(budget.used(base::Use::prefixes), kPages * TinyDecoder::kPageBytes);
  const std::size_t held = control_.held;
  budget.make_room(budget.limit());
  EXPECT_EQ(budget.used(base::Use::prefixes), 0U);
  EXPECT_LE(control_.held, held - kPages * TinyDecoder::kPageBytes);
  expect_the_definition(generator, 137, 1);
}

TEST_F(Generating, APoolOfPrefixesIsFreedForOthersWhileARequestRuns) {
  if (plugin_ == "opencl") GTEST_SKIP() << "its memory is not counted";
  const Generator generator = load(TinyDecoder::plain);
  for (int length = 130; length < 134; ++length) expect_the_definition(generator, length, 1);
  const Ids expected = ids_of(generator.generate({1}, {.max_tokens = 4}));
  const core::Budget& budget = *core::Budget::of_device(device_);
  Hold hold(generator, 0, 4);
  EXPECT_EQ(budget.used(base::Use::prefixes), 6 * TinyDecoder::kPageBytes);
  budget.make_room(budget.limit());
  hold.release();
  EXPECT_EQ(ids_of(*hold.request), expected);
  EXPECT_LE(budget.used(base::Use::prefixes), TinyDecoder::kPageBytes);
}

TEST_F(Generating, ARequestThatGaveWayGoesOnBeforeLaterOnesStart) {
  const Generator generator = load(TinyDecoder::plain);
  std::atomic<int> tokens = 0;
  const auto spoil = [&] {
    if (++tokens != 2) return;
    const std::lock_guard lock(control_.mutex);
    control_.failing = control_.calls.size();
    control_.fault = mock::Fault::out_of_memory;
  };
  std::promise<Generation> later;
  // Just before its end, so that the later one could take its page.
  const auto start_later = [&, count = std::make_shared<int>()] {
    if (++*count == 8) later.set_value(generator.generate({2}, {.max_tokens = 40}));
  };
  Hold hold(generator);
  const Generation growing =
      generator.generate(prompt_of(127), {.max_tokens = 4, .on_ready = spoil});
  const Generation other = generator.generate({1}, {.max_tokens = 9, .on_ready = start_later});
  hold.release();
  const Generation last = later.get_future().get();
  for (int i = 0; i < 20; ++i) last.next();
  EXPECT_EQ(tokens, 4);
}

TEST_F(Generating, ACacheThatCannotGrowGivesWayToOthersOrElseFails) {
  const TinyDecoder file;
  const Ids grown = ids_of(test::load(file).generate(prompt_of(127), {.max_tokens = 4}));
  const auto start_growing = [&](const Generator& generator) {
    // The first call of the next pass is the allocation.
    const auto spoil = [&, count = std::make_shared<int>()] {
      const std::lock_guard lock(control_.mutex);
      if (++*count != 2) return;
      control_.failing = control_.calls.size();
      control_.fault = mock::Fault::out_of_memory;
    };
    return generator.generate(prompt_of(127), {.max_tokens = 4, .on_ready = spoil});
  };
  {
    const Generator generator = load(TinyDecoder::plain);
    Hold hold(generator);
    const Generation growing = start_growing(generator);
    const Generation other = generator.generate({1}, {.max_tokens = 9, .log_probabilities = 0});
    hold.release();
    EXPECT_EQ(ids_of(growing), grown);
    expect_the_definition(other, {1}, 9);
  }
  const Generation alone = start_growing(load(TinyDecoder::plain));
  EXPECT_TRUE(alone.next() && alone.next());
  EXPECT_THAT([&] { alone.next(); },
              fails_with(ErrorCode::out_of_memory, "cannot allocate 8192 bytes"));
}

TEST_F(Generating, TakesOneDevice) {
  if (plugin_ == "level_zero") GTEST_SKIP() << "its mock has one device";
  const TinyDecoder file;
  EXPECT_THAT(
      [&] {
        Generator(Core(), file.path(), {.compile = {.device = device_ + "," + plugin_ + ":1"}});
      },
      fails_with(ErrorCode::invalid_argument, "a generator runs on one device"));
  expect_the_definition({Core(), file.path(), {.compile = {.device = plugin_ + ":1"}}}, 2, 2);
}

}  // namespace
}  // namespace plait::test
