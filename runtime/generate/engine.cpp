#include "runtime/generate/engine.h"

#include <algorithm>
#include <ranges>

#include "base/fault.h"

namespace plait::generate {

using base::Code;

/// Each request and each kept prefix holds a copy, which no budget counts.
constexpr std::size_t kLongestSalt = 1024;

Engine::Engine(Decoder decoder, GeneratorOptions options)
    : options_(std::move(options)), decoder_(std::make_shared<Decoder>(std::move(decoder))) {}

Engine::~Engine() {
  if (loop_ == nullptr || (*loop_)->is_inherited()) return;
  const std::unique_ptr<std::shared_ptr<Loop>> own(loop_);
  (*own)->close();
}

Loop& Engine::loop() const {
  std::shared_ptr<Loop>* seen = loop_;
  if (seen != nullptr && !(*seen)->is_inherited()) return **seen;
  auto made = std::make_unique<std::shared_ptr<Loop>>(
      std::make_shared<Loop>(decoder_, options_.kv_cache_bytes, options_.queue_limit));
  return loop_.compare_exchange_strong(seen, made.get()) ? **made.release() : **seen;
}

std::vector<LogitsProcessor> Engine::make_processors(const GenerateOptions& options) const {
  std::vector<LogitsProcessor> processors;
  for (const auto& [name, parameters] : options.logits_processors) {
    const auto factory = options_.logits_processors.find(name);
    if (factory == options_.logits_processors.end()) {
      const auto keys = std::views::keys(options_.logits_processors);
      const std::vector<std::string> known(keys.begin(), keys.end());
      base::fail(Code::invalid_argument, "there is no processor '", name, "'; there are ", known);
    }
    try {
      const base::DefaultFloatMode mode;
      processors.push_back(factory->second(parameters));
    } catch (const std::exception& error) {
      base::fail(Code::invalid_argument, "processor '", name, "': ", error.what());
    }
  }
  return processors;
}

Encoding Engine::prepare_encoding(Tensors inputs) const {
  if (decoder().encoder() == nullptr && inputs.size() == 0) return {};
  const std::shared_ptr<core::Job> job = decoder().encode(inputs, nullptr);
  const std::int64_t pages = decoder().layout().pages_in(job->work.need.outputs);
  return {std::move(inputs), job->work.load, std::max<std::int64_t>(pages, 1)};
}

std::shared_ptr<Sequence> Engine::start(std::vector<std::int64_t> prompt,
                                        GenerateOptions options) const {
  const std::int64_t budget = loop().token_budget();
  const std::int64_t length = std::ssize(prompt);
  const std::int64_t vocabulary = decoder().vocabulary();
  if (length == 0) base::fail(Code::invalid_argument, "the prompt has no tokens");
  if (length >= options_.context_length) {
    base::fail(Code::invalid_argument, "the prompt has ", length,
               " tokens, and leaves no room in a context of ", options_.context_length);
  }
  if (options.max_tokens < 1) {
    base::fail(Code::invalid_argument, "max_tokens is ", options.max_tokens,
               ", but must be 1 or more");
  }
  if (options.cache_salt.size() > kLongestSalt) {
    base::fail(Code::invalid_argument, "cache_salt has ", options.cache_salt.size(),
               " bytes, and may have ", kLongestSalt);
  }
  for (const std::int64_t token : prompt) check_token("the prompt", token, vocabulary);
  for (const std::int64_t token : options.stop_tokens)
    check_token("stop_tokens", token, vocabulary);
  const std::int64_t limit =
      length + std::min(options.max_tokens, options_.context_length - length);
  Encoding encoding = prepare_encoding(std::move(options.encoder_inputs));
  // The last token never enters the cache.
  if (const std::int64_t room = budget - encoding.pages * kPageTokens; limit - 1 > room) {
    base::fail(Code::out_of_memory, "the prompt and max_tokens come to ", limit,
               " tokens, but kv_cache_bytes has room for ", std::max<std::int64_t>(room, 0),
               encoding.pages > 0 ? " beside what the encoder gives" : "");
  }
  if (const auto error = decoder().layout().refusal(pages_for(length) + encoding.pages))
    throw Error(*error);
  Sampler sampler(options, make_processors(options), vocabulary);
  auto sequence = std::make_shared<Sequence>(std::move(prompt), limit, std::move(options),
                                             std::move(sampler), std::move(encoding));
  loop().add(sequence);
  return sequence;
}

Reader::~Reader() {
  if (is_inherited()) {
    // A fork may have left its locks held, so it cannot be destroyed.
    std::construct_at(&sequence_);
    return;
  }
  sequence_->outlet().mute();
  cancel();
}

Outlet& Reader::outlet() const {
  if (is_inherited()) {
    throw Error(
        ErrorCode::cancelled,
        "the request was in flight when the process forked, and goes on only in the parent");
  }
  return sequence_->outlet();
}

void Reader::cancel() const {
  if (is_inherited() || outlet().has_ended()) return;
  outlet().fail(Error(ErrorCode::cancelled, "the request was cancelled"));
  engine_->loop().wake();
}

}  // namespace plait::generate
