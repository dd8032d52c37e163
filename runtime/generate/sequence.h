#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "base/counter.h"
#include "plait/generate.h"
#include "runtime/generate/decoder.h"
#include "runtime/generate/sampler.h"

namespace plait::generate {

/// A request's tokens on their way to the user. Any thread may use it.
class Outlet {
 public:
  explicit Outlet(std::function<void()> on_ready) : on_ready_(std::move(on_ready)) {}

  /// These do nothing once it has ended.
  void put(Token token, bool is_last);
  void fail(Error error);

  /// Waits for `on_ready`, unless this is called from there, and never calls it again.
  void mute();

  bool has_ended() const;
  /// As in `Generation`.
  bool wait_until(base::Deadline deadline) const;
  std::optional<Token> take();

 private:
  void announce(std::unique_lock<std::mutex>& lock);

  const std::function<void()> on_ready_;
  std::recursive_mutex calling_;
  bool is_muted_ = false;

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::deque<Token> tokens_;
  bool ended_ = false;
  std::optional<Error> error_;
};

/// One request. But for its outlet and its priority, one thread uses it at a time.
class Sequence {
 public:
  /// It ends at `limit` tokens, the prompt included.
  Sequence(std::vector<std::int64_t> prompt, std::int64_t limit, GenerateOptions options,
           Sampler sampler);

  Outlet& outlet() { return outlet_; }
  int priority() const { return priority_; }
  bool has_processors() const { return sampler_.has_processors(); }

  /// How many tokens its cache must hold before it can give another.
  std::int64_t length() const { return std::ssize(tokens_); }
  const Cache& cache() const { return cache_; }
  bool is_in_prompt() const { return cache_.length < prompt_length_; }
  bool is_caught_up() const { return cache_.length == length(); }

  /// The prompt is cut at multiples of `chunk`, and later tokens go one by one. That holds when
  /// they are repeated after `drop_cache` too, so that no bit changes.
  DecoderStep next_step(std::int64_t chunk);
  void drop_cache() { cache_ = {cache_.capacity}; }

  /// Chooses a token and hands it out, or fails the request.
  void advance(Tensor& logits) noexcept;

 private:
  std::vector<std::int64_t> tokens_;
  const std::int64_t prompt_length_;
  const std::int64_t limit_;
  const int priority_;
  const std::vector<std::int64_t> stop_tokens_;
  Sampler sampler_;
  Cache cache_;
  Outlet outlet_;
};

}  // namespace plait::generate
