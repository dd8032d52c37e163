#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <limits>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/generate/pass.h"
#include "runtime/process/process.h"

namespace plait::generate {

/// Gives the scheduler pass after pass over the weights, each with the next step of every sequence
/// that can take one. It has no thread: the callback of a pass starts the next.
class Loop : public std::enable_shared_from_this<Loop> {
 public:
  Loop(std::shared_ptr<const Decoder> decoder, std::size_t kv_cache_bytes, int queue_limit);

  /// How many tokens `kv_cache_bytes` has room for.
  std::int64_t token_budget() const { return token_budget_; }
  /// Whether this process is a fork of the one that made it. It must then be left alone.
  bool is_inherited() const { return fork_depth_ != core::fork_depth(); }

  void add(std::shared_ptr<Sequence> sequence);
  /// Has it look for sequences that were ended from outside.
  void wake();
  /// Ends its work. Waits for that, unless this thread may be doing it.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::shared_ptr<Sequence> sequence;
    /// The pages that it needs, which cannot be worked out while it is away.
    std::int64_t pages = 0;
    /// A processors' thread has it.
    bool is_away = false;
    /// Its processors took too long last time for others to wait for them.
    bool is_slow = false;
    /// It starts again only once all caches have fewer bytes than this.
    std::size_t crowded_at = std::numeric_limits<std::size_t>::max();
  };
  struct Task {
    Entry* entry = nullptr;
    Tensor logits;
  };

  /// Has a thread call `go_on`, unless one is about to.
  void activate();
  /// Starts the next pass, or leaves the loop inactive.
  void go_on(Lock& lock);
  bool start_pass(Lock& lock);
  void end_job();
  void end_pass();
  void fail_all(const Error& error, Lock& lock);
  void drop_ended(Lock& lock);
  std::vector<Sequence*> admit();
  void set_starved(bool is_starved);
  void drop_cache(Sequence& sequence);
  void count_encodings();
  /// For a step that has failed: whether other caches may have left it no memory. It then waits.
  bool gives_way(Entry& entry, const Error& error);
  void send_away(Entry& entry, Tensor logits);
  void run_processors();

  // First, so that it ends last.
  std::optional<core::ExitDelay> exit_delay_;
  std::shared_ptr<const Decoder> decoder_;
  const std::int64_t token_budget_;
  const std::size_t queue_limit_;
  const std::uint32_t fork_depth_ = core::fork_depth();
  /// Until it is closed.
  std::optional<KvCache> cache_;
  /// For what encoders have given.
  base::Charge encodings_;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// By priority, and then in order of arrival.
  std::list<Entry> entries_;
  std::deque<Task> tasks_;
  std::size_t processor_threads_ = 0;
  /// How long a pass waits for the processors of the one before.
  Clock::duration patience_{};
  /// Whether a pass is in flight, or a thread is between two. Only that one removes entries.
  bool is_active_ = false;
  bool has_news_ = false;
  /// Whether a sequence waits for memory that other work has or awaits, and whether all do.
  bool lacks_memory_ = false;
  bool is_starved_ = false;
  bool closed_ = false;

  // The pass in flight.
  std::optional<Pass> pass_;
  bool encoder_had_the_last_ = false;
  std::size_t jobs_left_ = 0;
  Clock::time_point pass_start_;
};

}  // namespace plait::generate
