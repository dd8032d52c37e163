// Requests to a generator of a `TinyDecoder`.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "plait/generate.h"
#include "tests/runtime/generate/tiny_decoder.h"

namespace plait::test {

inline Ids ids_of(const Generation& generation) {
  Ids ids;
  for (const Token& token : generation) ids.push_back(token.id);
  return ids;
}

inline Ids prompt_of(std::int64_t length) {
  Ids ids;
  for (std::int64_t i = 0; i < length; ++i)
    ids.push_back((i * i + length) % TinyDecoder::kVocabulary);
  return ids;
}

inline std::vector<std::pair<std::int64_t, std::optional<float>>> bits_of(
    const Generation& generation) {
  std::vector<std::pair<std::int64_t, std::optional<float>>> tokens;
  for (const Token& token : generation) tokens.emplace_back(token.id, token.log_probability);
  return tokens;
}

inline Tensors encoder_inputs(const Ids& source) {
  return {{"input_ids", Tensor::copy(source, {1, std::ssize(source)})}};
}

/// Checks each token of a greedy request with log-probabilities.
inline void expect_the_definition(const Generation& generation, Ids all, std::int64_t count,
                                  const Ids& source = {}) {
  const std::int64_t length = std::ssize(all);
  for (const Token& token : generation) {
    const std::vector<double> expected = TinyDecoder::log_probabilities(all, source);
    EXPECT_EQ(token.id, std::ranges::max_element(expected) - expected.begin());
    EXPECT_NEAR(token.log_probability.value_or(1), expected[token.id], 1e-4);
    all.push_back(token.id);
  }
  EXPECT_EQ(std::ssize(all), length + count);
}

/// Continues a prompt of that length greedily, and checks each token.
inline void expect_the_definition(const Generator& generator, std::int64_t length,
                                  std::int64_t count) {
  const Ids prompt = prompt_of(length);
  expect_the_definition(generator.generate(prompt, {.max_tokens = count, .log_probabilities = 0}),
                        prompt, count);
}

/// On two threads of the CPU, with a profile.
inline Generator load(const TinyDecoder& file, GeneratorOptions options = {}) {
  options.compile.device = "cpu";
  options.compile.threads = 2;
  options.compile.profile = true;
  return {Core(), file.path(), std::move(options)};
}

/// How often the first step of that kernel has run.
inline std::int64_t calls_of(const Generator& generator, std::string_view kernel) {
  const std::vector<StepProfile> steps = generator.profile();
  const auto found = std::ranges::find_if(
      steps, [&](const StepProfile& step) { return step.kernel.starts_with(kernel); });
  return found != steps.end() ? found->calls : -1;
}

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// Holds the generator's thread at a request's first token, while others are started.
class Hold {
 public:
  Hold(const Generator& generator, int priority = 0, std::int64_t max_tokens = 1,
       Tensors encoder_inputs = {}) {
    const auto first = std::make_shared<std::once_flag>();
    const auto wait = [this, first, go = go_.get_future().share()] {
      std::call_once(*first, [&] {
        held_.set_value();
        go.wait();
      });
    };
    request.emplace(generator.generate({1}, {.max_tokens = max_tokens,
                                             .priority = priority,
                                             .on_ready = wait,
                                             .encoder_inputs = std::move(encoder_inputs)}));
    is_held_.wait();
  }
  void release() { go_.set_value(); }

  std::optional<Generation> request;

 private:
  std::promise<void> go_;
  std::promise<void> held_;
  std::future<void> is_held_ = held_.get_future();
};

}  // namespace plait::test
