#include "runtime/generate/sequence.h"

#include <algorithm>

#include "runtime/process/process.h"
#include "runtime/process/status.h"

namespace plait::generate {

void Outlet::put(Token token, bool is_last) {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  tokens_.push_back(std::move(token));
  ended_ = is_last;
  announce(lock);
}

void Outlet::fail(Error error) {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  error_ = std::move(error);
  ended_ = true;
  announce(lock);
}

void Outlet::announce(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  changed_.notify_all();
  const std::scoped_lock calling(calling_);
  const base::DefaultFloatMode mode;
  if (on_ready_ && !is_muted_) on_ready_();
}

void Outlet::mute() {
  const std::scoped_lock calling(calling_);
  is_muted_ = true;
}

bool Outlet::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

bool Outlet::wait_until(base::Deadline deadline) const {
  std::unique_lock lock(mutex_);
  const auto is_ready = [&] { return ended_ || !tokens_.empty(); };
  if (deadline) return changed_.wait_until(lock, *deadline, is_ready);
  changed_.wait(lock, is_ready);
  return true;
}

std::optional<Token> Outlet::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ended_ || !tokens_.empty(); });
  if (tokens_.empty() && error_) {
    const Error error = *error_;
    lock.unlock();
    core::yield_to_exit();
    throw Error(error);
  }
  if (tokens_.empty()) return std::nullopt;
  Token token = std::move(tokens_.front());
  tokens_.pop_front();
  return token;
}

Sequence::Sequence(std::vector<std::int64_t> prompt, std::int64_t limit, GenerateOptions options,
                   Sampler sampler, Encoding encoding)
    : encoding(std::move(encoding)),
      tokens_(std::move(prompt)),
      prompt_length_(std::ssize(tokens_)),
      limit_(limit),
      priority_(options.priority),
      stop_tokens_(std::move(options.stop_tokens)),
      salt_(std::move(options.cache_salt)),
      keeps_prompt_(options.cache_prompt),
      sampler_(std::move(sampler)),
      outlet_(std::move(options.on_ready)) {}

Prompt Sequence::prompt() const {
  // Behind an encoder, equal tokens have other keys and values.
  return {std::span(tokens_).first(prompt_length_), encoding.pages > 0 ? nullptr : &salt_,
          keeps_prompt_};
}

std::span<const std::int64_t> Sequence::next_tokens(std::int64_t chunk) const {
  const std::int64_t count = is_in_prompt() ? std::min(chunk, prompt_length_ - table.length) : 1;
  return std::span(tokens_).subspan(table.length, count);
}

void Sequence::advance(Tensor& logits) noexcept try {
  if (length() == prompt_length_)
    cached_tokens_ = std::max<std::int64_t>(prompt_length_ - computed_, 0);
  Token token = sampler_.choose(tokens_, logits.values<float>());
  tokens_.push_back(token.id);
  const bool is_last = length() == limit_ || std::ranges::count(stop_tokens_, token.id) > 0;
  outlet_.put(std::move(token), is_last);
} catch (...) {
  outlet_.fail(core::current_error());
}

}  // namespace plait::generate
