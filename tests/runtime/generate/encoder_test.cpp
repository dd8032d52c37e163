#include <gmock/gmock.h>

#include <algorithm>

#include "plait/plait.h"
#include "tests/runtime/generate/requests.h"
#include "tests/support/memory_limit.h"

namespace plait::test {
namespace {

using testing::HasSubstr;

GenerateOptions from(const Ids& source, std::int64_t count) {
  return {.max_tokens = count, .log_probabilities = 0, .encoder_inputs = encoder_inputs(source)};
}

TEST(EncoderDecoder, ContinuesAsItsDefinitionSays) {
  const Generator generator = load(TinyDecoder(TinyDecoder::with_encoder));
  ASSERT_EQ(generator.encoder_inputs().size(), 1U);
  EXPECT_EQ(generator.encoder_inputs()[0].name, "input_ids");
  // An equal prompt behind another input has no page in common.
  for (const Ids& source : {prompt_of(1), prompt_of(70)}) {
    const Generation generation = generator.generate(prompt_of(130), from(source, 3));
    expect_the_definition(generation, prompt_of(130), 3, source);
    EXPECT_EQ(generation.cached_tokens(), 0);
  }
}

TEST(EncoderDecoder, EncodesOnceAndWeavesWithinItsBudget) {
  const TinyDecoder file(TinyDecoder::with_encoder);
  // Each request has a page, and its encoder's output takes as much as another.
  for (const std::size_t pages : {12, 4}) {
    const Generator generator = load(file, {.kv_cache_bytes = pages * TinyDecoder::kPageBytes});
    Hold hold(generator, 0, 1, encoder_inputs({1}));
    std::size_t most = 0;
    std::vector<Generation> running;
    for (int i = 1; i <= 6; ++i) {
      GenerateOptions options = from(prompt_of(i), 8);
      options.on_ready = [&] { most = std::max(most, used(base::Use::caches)); };
      running.push_back(generator.generate({0}, options));
    }
    hold.release();
    for (int i = 1; i <= 6; ++i) expect_the_definition(running[i - 1], {0}, 8, prompt_of(i));
    running.clear();
    EXPECT_EQ(most, pages * TinyDecoder::kPageBytes);
    // The encoder's steps come first.
    const std::int64_t groups = pages == 12 ? 1 : 3;
    EXPECT_EQ(calls_of(generator, "gather"), 1 + 6);
    EXPECT_EQ(calls_of(generator, "linear"), 1 + groups);
    EXPECT_EQ(generator.profile().back().calls, 1 + groups * 8) << generator.describe();
  }
}

TEST(EncoderDecoder, OneThatLosesItsCacheIsEncodedAgain) {
  const Generator generator =
      load(TinyDecoder(TinyDecoder::with_encoder), {.kv_cache_bytes = 2 * TinyDecoder::kPageBytes});
  Hold low(generator, 0, 5, encoder_inputs({4, 5}));
  GenerateOptions urgent = from({7}, 2);
  urgent.priority = 1;
  const Generation high = generator.generate({1}, urgent);
  low.release();
  expect_the_definition(high, {1}, 2, {7});
  const Ids resumed = ids_of(*low.request);
  EXPECT_EQ(calls_of(generator, "gather"), 3);
  EXPECT_EQ(resumed, ids_of(generator.generate({1}, from({4, 5}, 5))));
}

TEST(EncoderDecoder, ABadInputFailsItsRequestAlone) {
  const Generator generator =
      load(TinyDecoder(TinyDecoder::with_encoder), {.kv_cache_bytes = 4 * TinyDecoder::kPageBytes});
  const auto error = [&](const GenerateOptions& options) {
    return error_of([&] { generator.generate({0}, options); });
  };
  EXPECT_THAT(error({}), HasSubstr("input 'input_ids' is missing"));
  EXPECT_THAT(error(from({}, 1)), HasSubstr("the length of the encoder's input"));
  EXPECT_THAT(error(from(prompt_of(300), 1)), HasSubstr("room for 0 beside what the encoder"));
  EXPECT_THAT(error_of([] { load(TinyDecoder()).generate({0}, from({1}, 1)); }),
              HasSubstr("the model has no encoder"));

  Hold hold(generator, 0, 1, encoder_inputs({1}));
  const Generation bad = generator.generate({0}, from({99}, 2));
  const Generation good = generator.generate({0}, from({9}, 2));
  hold.release();
  EXPECT_THAT(error_of([&] { bad.next(); }), HasSubstr("index 99 is out of range"));
  expect_the_definition(good, {0}, 2, {9});
}

TEST(EncoderDecoder, NamesTheFileThatItLacks) {
  const TinyDecoder file(TinyDecoder::with_encoder);
  const std::filesystem::path folder = file.path().parent_path();
  std::filesystem::copy(file.path(), folder / "other.onnx");
  EXPECT_THAT(error_of([&] { Generator(Core(), folder / "other.onnx"); }),
              HasSubstr("decoder_model_merged*.onnx or decoder_with_past_model*.onnx"));
  std::filesystem::remove(folder / "encoder_model.onnx");
  EXPECT_THAT(error_of([&] { load(file); }), HasSubstr("encoder_model.onnx"));
}

TEST(EncoderDecoder, ComesFromTheCache) {
  const TinyDecoder file(TinyDecoder::with_encoder);
  const GeneratorOptions options{.compile = {.cache_dir = file.path().parent_path() / "cache"}};
  load(file, options);
  const Generator generator = load(file, options);
  EXPECT_THAT(generator.describe(), testing::ContainsRegex("From the cache.*From the cache"));
  expect_the_definition(generator.generate({0}, from({3, 4}, 3)), {0}, 3, {3, 4});
}

}  // namespace
}  // namespace plait::test
