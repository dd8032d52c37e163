#include "tests/plugins/drivers/fixture.h"
#include "tests/runtime/generate/requests.h"

namespace plait::test {
namespace {

using testing::ElementsAre;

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
      running.push_back(generator.generate({2}, {.max_tokens = tokens}));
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
    // The first cache moves, and the second prompt is cut into chunks.
    expect_the_definition(generator, 30, 36);
    expect_the_definition(generator, 131, 2);
  }
}

TEST_F(Generating, ThePastIsCopiedOnlyWhenItsRoomDoubles) {
  for (const auto& [form, requests] : {std::pair(TinyDecoder::plain, 1),
                                       {TinyDecoder::plain, 2},
                                       {TinyDecoder::with_fallback, 1}}) {
    SCOPED_TRACE(testing::Message() << "form " << int{form} << ", " << requests << " at once");
    const Generator generator = load(form);
    EXPECT_EQ(generator.describe().find("Partition 3") != std::string::npos,
              form == TinyDecoder::with_fallback);
    const auto [bytes, launches] = costs_of(generator, requests, 128);
    ASSERT_EQ(bytes.size(), 128U);
    // The causal mask crosses the host between partitions. The first pass may clear records of
    // faults.
    const std::size_t mask = form == TinyDecoder::with_fallback ? 2 * sizeof(float) : 0;
    for (int past = 2; past < 128; ++past) ASSERT_EQ(bytes[past], bytes[past - 1] + mask) << past;
    EXPECT_GE(bytes[1],
              requests * (sizeof(std::int64_t) + sizeof(float) * TinyDecoder::kVocabulary));
    // A kernel could copy it too, but the first pass has no past for one.
    std::vector<int> with_copies;
    for (int past = 0; past < 128; ++past) {
      if (launches[past] != launches[0]) with_copies.push_back(past);
    }
    EXPECT_THAT(with_copies, ElementsAre(32, 64));
  }
}

TEST_F(Generating, ASeedGivesTheSameBitsAloneWovenAndAfterGivingWay) {
  const auto options = [](int i) {
    return GenerateOptions{.max_tokens = 36, .temperature = 1, .seed = i, .log_probabilities = 0};
  };
  // Three start in that, with room for 32 or 33 tokens, and only one can double it.
  for (const std::size_t room : {1000, 100}) {
    const Generator generator =
        load(TinyDecoder::plain, {.kv_cache_bytes = room * TinyDecoder::kTokenBytes});
    Hold hold(generator);
    std::vector<Generation> running;
    for (const int i : {29, 30, 31})
      running.push_back(generator.generate(prompt_of(i), options(i)));
    hold.release();
    const std::vector woven{bits_of(running[0]), bits_of(running[1]), bits_of(running[2])};
    for (const int i : {29, 30, 31})
      EXPECT_EQ(woven[i - 29], bits_of(generator.generate(prompt_of(i), options(i))));
  }
}

TEST_F(Generating, CachesKeepToTheirBudgetAndAreFreedWhenCancelled) {
  if (plugin_ == "opencl") GTEST_SKIP() << "its memory is not counted";
  constexpr std::size_t kRoom = 192;
  const Generator generator =
      load(TinyDecoder::plain, {.kv_cache_bytes = kRoom * TinyDecoder::kTokenBytes});
  // Three caches fill the budget once they have moved, and are then dropped. Returns what is held
  // at the next request's first token, and the most that was.
  const auto run = [&] {
    Hold start(generator);
    std::vector<Generation> running;
    for (int i = 0; i < 3; ++i)
      running.push_back(generator.generate(prompt_of(30), {.max_tokens = 35}));
    control_.most_held = 0;
    start.release();
    for (int i = 0; i < 6; ++i) running[2].next();
    running.clear();
    settle(generator);
    Hold end(generator);
    const std::pair held(control_.held, control_.most_held);
    end.release();
    return held;
  };
  // So that the stream's own memory grows no more.
  for (int i = 0; i < 2; ++i) run();
  const auto [at_rest, most] = run();
  // At rest, that request has a cache whose two parts are aligned. A driver may add a byte to each.
  const std::size_t caches = most - (at_rest - 2 * base::kAlignment);
  EXPECT_EQ(caches / TinyDecoder::kTokenBytes, kRoom + 32) << "the budget, and one old cache";
}

TEST_F(Generating, ACacheThatCannotGrowGivesWayToOthersOrElseFails) {
  const Generator generator = load(TinyDecoder::plain);
  const Ids expected = ids_of(generator.generate({1}, {.max_tokens = 9}));
  const Ids grown = ids_of(generator.generate(prompt_of(31), {.max_tokens = 34}));
  const auto start_growing = [&] {
    // The first call of the next pass is the allocation.
    const auto spoil = [&, count = std::make_shared<int>()] {
      const std::lock_guard lock(control_.mutex);
      if (++*count != 2) return;
      control_.failing = control_.calls.size();
      control_.fault = mock::Fault::out_of_memory;
    };
    return generator.generate(prompt_of(31), {.max_tokens = 34, .on_ready = spoil});
  };
  Hold hold(generator);
  const Generation growing = start_growing();
  const Generation other = generator.generate({1}, {.max_tokens = 9});
  hold.release();
  EXPECT_EQ(ids_of(growing), grown);
  EXPECT_EQ(ids_of(other), expected);

  const Generation alone = start_growing();
  EXPECT_TRUE(alone.next() && alone.next());
  EXPECT_THAT([&] { alone.next(); },
              fails_with(ErrorCode::out_of_memory, "cannot allocate 4096 bytes"));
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
