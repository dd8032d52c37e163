#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/generate/decoder.h"
#include "runtime/generate/sequence.h"
#include "runtime/process/process.h"

namespace plait::generate {

/// Runs pass after pass over the weights, each with the next step of every sequence that can take
/// one. Its threads start when first needed, and keep it alive until they end.
class Loop : public std::enable_shared_from_this<Loop> {
 public:
  Loop(Decoder decoder, std::size_t kv_cache_bytes, int queue_limit);

  const Decoder& decoder() const { return decoder_; }
  /// How many tokens all caches may hold together.
  std::int64_t token_budget() const { return token_budget_; }

  void add(std::shared_ptr<Sequence> sequence);
  /// Has it look for sequences that were ended from outside.
  void wake();
  /// Ends the threads. Waits for that, unless this may be one of them.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::shared_ptr<Sequence> sequence;
    /// Its share of the budget, which cannot be worked out while it is away.
    std::int64_t footprint = 0;
    /// A processors' thread has it.
    bool is_away = false;
    /// Its processors took too long last time for others to wait for them.
    bool is_slow = false;
  };
  struct Task {
    Entry* entry = nullptr;
    Tensor logits;
  };

  void start(void (Loop::*work)());
  void run_passes();
  void run_pass(Lock& lock);
  void drop_ended(Lock& lock);
  std::vector<Entry*> choose_members();
  void send_away(Entry& entry, Tensor logits);
  void run_processors();

  // First, so that it ends last.
  std::optional<core::ExitDelay> exit_delay_;
  const Decoder decoder_;
  const std::int64_t token_budget_;
  const std::size_t queue_limit_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable task_or_end_;
  /// By priority, and then in order of arrival.
  std::list<Entry> entries_;
  std::deque<Task> tasks_;
  std::vector<std::thread> threads_;
  std::size_t idle_threads_ = 0;
  /// How long a pass waits for the processors of the one before.
  Clock::duration patience_{};
  bool has_news_ = false;
  bool closed_ = false;
};

}  // namespace plait::generate
