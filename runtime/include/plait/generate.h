#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plait/core.h"
#include "plait/error.h"
#include "plait/export.h"

namespace plait {

namespace generate {
class Engine;
class Reader;
}  // namespace generate

/// Changes one request's logits before each token is chosen. `tokens` are the prompt and all that
/// has been generated. It runs on a thread that computes nothing else, one call at a time. What it
/// throws fails its request alone.
using LogitsProcessor =
    std::function<void(std::span<const std::int64_t> tokens, std::span<float> logits)>;

/// Makes a request's processor from that request's parameters, or throws to refuse them. It runs
/// inside `Generator::generate`.
using LogitsProcessorFactory = std::function<LogitsProcessor(std::string_view parameters)>;

struct GeneratorOptions {
  /// A generator always weaves, on one stream of one device, whatever the `hint`. It refuses more
  /// `streams`, and any change to `queue_limit`, `group_wait`, `dimensions` or `outputs`.
  CompileOptions compile{};
  /// The most tokens that a prompt and its continuation may have together. Set it to the model's
  /// own. 0 leaves the choice to Plait, which today takes 4,096.
  std::int64_t context_length = 0;
  /// For the keys and values of all requests. Past it, requests wait or give way.
  std::size_t kv_cache_bytes = std::size_t{4} << 30;
  /// How many requests may be unfinished at once.
  int queue_limit = 1024;
  /// By the names that requests ask for.
  std::map<std::string, LogitsProcessorFactory> logits_processors{};
};

/// The steps apply in the order of the fields from `logit_bias` to `min_p`.
struct GenerateOptions {
  /// It also stops when the context is full.
  std::int64_t max_tokens = 256;
  /// A token that ends the request, and is its last.
  std::vector<std::int64_t> stop_tokens{};

  /// Added to those tokens' logits. Minus infinity forbids a token.
  std::map<std::int64_t, float> logit_bias{};
  /// Divides the positive logits of the tokens seen so far, and multiplies the negative ones.
  float repetition_penalty = 1;
  /// Taken from the logit of each token that has been generated: the first once, and the second
  /// for each time.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  /// The names of processors, each with its parameters. By convention those are JSON.
  std::vector<std::pair<std::string, std::string>> logits_processors{};
  /// 0 takes the likeliest token.
  float temperature = 0;
  /// Keeps that many of the likeliest tokens; 0 keeps all.
  std::int64_t top_k = 0;
  /// Keeps the fewest of the likeliest tokens whose probabilities add up to this, and at least one.
  float top_p = 1;
  /// Keeps the tokens that are at least this share as likely as the likeliest.
  float min_p = 0;
  /// Gives the same tokens whatever else is in flight. Without one, each request differs.
  std::optional<std::uint64_t> seed{};

  /// If set, tokens come with their log-probability, and with this many of the likeliest.
  std::optional<int> log_probabilities{};
  /// A request of higher priority starts first, and may take the cache of one that has started.
  int priority = 0;
  /// Called whenever `Generation::next` has something new, one call at a time. It runs on one of
  /// Plait's threads or on the one that cancels, so it must be quick and must not wait or
  /// throw. Dropping the last `Generation` waits for a call that is running, and ends the calls.
  std::function<void()> on_ready{};

  /// For an encoder-decoder, as `Generator::encoder_inputs` lists them. The prompt is then the
  /// decoder's first tokens. Leave their elements as they are until the request has ended.
  Tensors encoder_inputs{};
  /// A request reuses the keys and values of a common prefix only from those with an equal salt.
  /// Give one to each client that must not learn, from its timing, what others have asked. It
  /// has at most 1,024 bytes.
  std::string cache_salt{};
  /// Whether the prompt's keys and values stay for later requests, until the room is needed.
  bool cache_prompt = true;
};

struct Token {
  std::int64_t id = 0;
  /// Of the model's own distribution, before any step of `GenerateOptions`. This and `likeliest`
  /// are set only for a request with `log_probabilities`.
  std::optional<float> log_probability{};
  std::vector<std::pair<std::int64_t, float>> likeliest{};
};

/// The tokens of one request, as they come. Any thread may use it, and copies refer to the same
/// request. Dropping the last copy cancels it.
class PLAIT_API Generation {
 public:
  class Iterator;

  /// Waits for the next token, and is empty after the last. If the request has failed or been
  /// cancelled, it throws once the earlier tokens have been taken.
  std::optional<Token> next() const;

  /// Whether `next` would now return or throw at once, after waiting at most `timeout` for that.
  bool wait_for(std::chrono::nanoseconds timeout) const;

  void cancel() const;

  /// How many of the prompt's tokens others had computed. It is known once there is a token.
  std::int64_t cached_tokens() const noexcept;

  Iterator begin() const;
  std::default_sentinel_t end() const { return {}; }

 private:
  friend class Generator;
  explicit Generation(std::shared_ptr<generate::Reader> reader) : reader_(std::move(reader)) {}

  std::shared_ptr<generate::Reader> reader_;
};

class Generation::Iterator {
 public:
  using value_type = Token;
  using difference_type = std::ptrdiff_t;

  const Token& operator*() const { return *token_; }
  Iterator& operator++() {
    token_ = source_.next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !token_; }

 private:
  friend class Generation;
  explicit Iterator(Generation source) : source_(std::move(source)), token_(source_.next()) {}

  Generation source_;
  std::optional<Token> token_;
};

inline Generation::Iterator Generation::begin() const { return Iterator(*this); }

/// A decoder with past keys and values, compiled to continue many prompts at once. Any thread may
/// use it, and copies refer to the same one. It lives until its last `Generation` is dropped.
class PLAIT_API Generator {
 public:
  /// `model` is as in `Core::compile`. For an encoder-decoder it is Optimum's
  /// `decoder_model_merged*.onnx` or `decoder_with_past_model*.onnx`, with the other files beside
  /// it.
  Generator(const Core& core, const std::string& model, GeneratorOptions options = {});

  /// Starts a request. Throws at once if the prompt or an option is wrong, or the queue is full.
  Generation generate(std::vector<std::int64_t> prompt, GenerateOptions options = {}) const;

  /// The number of logits.
  std::int64_t vocabulary_size() const noexcept;

  /// Each has a batch of 1. Empty for a model without an encoder.
  std::vector<TensorInfo> encoder_inputs() const;

  /// As in `Model`.
  std::string describe() const;
  std::vector<StepProfile> profile() const;

 private:
  std::shared_ptr<generate::Engine> engine_;
};

}  // namespace plait
