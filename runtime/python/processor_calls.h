#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plait/error.h"

namespace plait::python {

/// Carries the engine's calls of logits processors to a Python thread, and waits for the answers.
/// Withdrawing a request ends its wait, so the engine can always be stopped without Python's help.
class ProcessorCalls {
 public:
  /// With copies, which Python may keep or be late with.
  struct Call {
    std::uint64_t ticket = 0;
    std::vector<std::int64_t> tokens;
    std::vector<float> logits;
    /// Empty if all went well.
    std::optional<std::string> failure;
    /// Its own, since waking all who wait costs the square of the requests in a pass.
    std::condition_variable ended;
  };

  void enter(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    open_[ticket];
  }
  void withdraw(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    if (const auto entry = open_.extract(ticket)) wake(entry.mapped());
  }
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    for (const auto& [ticket, call] : open_) wake(call);
    has_waiting_.notify_all();
  }
  void answer(Call& call, std::string failure) {
    std::unique_lock lock(mutex_);
    call.failure = std::move(failure);
    lock.unlock();
    call.ended.notify_one();
  }

  /// A request makes one call at a time.
  void ask(std::uint64_t ticket, std::span<const std::int64_t> tokens, std::span<float> logits) {
    const auto call = std::make_shared<Call>();
    call->ticket = ticket;
    call->tokens.assign(tokens.begin(), tokens.end());
    call->logits.assign(logits.begin(), logits.end());
    std::unique_lock lock(mutex_);
    if (const auto entry = open_.find(ticket); entry != open_.end()) entry->second = call;
    waiting_.push_back(call);
    has_waiting_.notify_one();
    call->ended.wait(lock, [&] { return call->failure || closed_ || !open_.contains(ticket); });
    std::erase(waiting_, call);
    if (!call->failure) throw Error(ErrorCode::cancelled, "the request was cancelled");
    if (!call->failure->empty()) throw Error(ErrorCode::invalid_argument, *call->failure);
    lock.unlock();
    std::ranges::copy(call->logits, logits.begin());
  }

  /// Waits for a call. Null once this is closed.
  std::shared_ptr<Call> take() {
    std::unique_lock lock(mutex_);
    has_waiting_.wait(lock, [this] { return closed_ || !waiting_.empty(); });
    if (closed_) return nullptr;
    std::shared_ptr<Call> call = waiting_.front();
    waiting_.pop_front();
    return call;
  }

 private:
  static void wake(const std::weak_ptr<Call>& latest) {
    if (const auto call = latest.lock()) call->ended.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable has_waiting_;
  std::deque<std::shared_ptr<Call>> waiting_;
  /// By ticket, with the latest call of each.
  std::map<std::uint64_t, std::weak_ptr<Call>> open_;
  bool closed_ = false;
};

}  // namespace plait::python
