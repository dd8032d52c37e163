#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "base/counter.h"
#include "plait/generate.h"
#include "runtime/generate/cache.h"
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

/// What a request's encoder needs, and what it has given.
struct Encoding {
  Tensors inputs;
  /// Its share of a woven group.
  double load = 0;
  /// The memory of its outputs, in pages of the cache. 0 for a model without an encoder.
  std::int64_t pages = 0;
  Tensors outputs;

  bool is_due() const { return pages > 0 && outputs.size() == 0; }
};

/// One request. Any thread may use its outlet and what is constant. The loop's thread has its
/// `table` and `encoding`, and one thread at a time has the rest.
class Sequence {
 public:
  /// It ends at `limit` tokens, the prompt included.
  Sequence(std::vector<std::int64_t> prompt, std::int64_t limit, GenerateOptions options,
           Sampler sampler, Encoding encoding);

  Outlet& outlet() { return outlet_; }
  int priority() const { return priority_; }
  bool has_processors() const { return sampler_.has_processors(); }
  /// As in `Generation`.
  std::int64_t cached_tokens() const { return cached_tokens_; }

  Prompt prompt() const;
  /// How many tokens its cache must hold before it can give another.
  std::int64_t length() const { return std::ssize(tokens_); }
  bool is_in_prompt() const { return table.length < prompt_length_; }
  bool is_caught_up() const { return table.length == length(); }

  /// The prompt is cut at multiples of `chunk`, and later tokens go one by one. That holds when
  /// they are repeated for a lost cache too, so that no bit changes.
  std::span<const std::int64_t> next_tokens(std::int64_t chunk) const;
  /// Counts the tokens of a step that it has taken itself.
  void count_step(std::int64_t tokens) { computed_ += tokens; }

  /// Chooses a token and hands it out, or fails the request.
  void advance(Tensor& logits) noexcept;

  PageTable table;
  Encoding encoding;

 private:
  std::vector<std::int64_t> tokens_;
  const std::int64_t prompt_length_;
  const std::int64_t limit_;
  const int priority_;
  const std::vector<std::int64_t> stop_tokens_;
  const std::string salt_;
  const bool keeps_prompt_;
  std::int64_t computed_ = 0;
  std::atomic<std::int64_t> cached_tokens_ = 0;
  Sampler sampler_;
  Outlet outlet_;
};

}  // namespace plait::generate
