#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

#include "base/charge.h"
#include "plugins/sdk/backend/sharing.h"

namespace plait::core {

/// The memory that all models of the process may take, on the host or on one device. Any thread may
/// use it. It has no lock, so a fork cannot leave it stuck, and it is never destroyed.
class Budget : public base::Ledger {
 public:
  constexpr explicit Budget(const char* device) : Ledger{charge_to, refund_to}, device_(device) {}

  static Budget& host();
  /// Null unless the plugin of that device has asked for one.
  static Budget* of_device(std::string_view name);
  /// All of them are a list, which starts with the host's.
  Budget* next() const { return next_; }
  /// What plugins reach them through.
  static const sdk::Budgets kExtension;

  /// Sets what has idle streams free their memory, before a charge is refused.
  static void set_reclaimer(void (*reclaim)(const Budget&));

  const char* device() const { return device_; }
  std::size_t limit() const { return limit_; }
  void set_limit(std::size_t bytes) { limit_ = bytes; }
  std::size_t used() const { return used_; }
  std::size_t used(base::Use use) const { return by_use_[static_cast<int>(use)]; }
  std::size_t unused() const { return left_after(used()); }
  /// What requests and caches can have together.
  std::size_t room() const { return left_after(used(base::Use::weights)); }

  /// Has what is idle freed, if that many more bytes would not fit.
  void make_room(std::size_t bytes) const;

  /// The message for what needs `bytes` and does not get them. It lasts until this thread's next.
  const char* refusal(base::Use use, std::size_t bytes) const;

  /// In a forked child, whose inherited generations never run or end.
  void forget_caches();

  // Generators start no new caches where these would otherwise wait for ever.
  /// The most bytes that a queued request waits for.
  std::atomic<std::size_t> awaited = 0;
  /// How many generators have no room for any cache.
  std::atomic<int> starved_generators = 0;

 private:
  friend class Reservation;

  static const char* charge_to(Ledger* self, base::Use use, std::size_t bytes, bool force) noexcept;
  static void refund_to(Ledger* self, base::Use use, std::size_t bytes) noexcept;
  static Ledger* add_device(const char* name, std::size_t bytes) noexcept;

  std::size_t left_after(std::size_t bytes) const;
  bool take(base::Use use, std::size_t bytes, bool force);
  bool take_after_reclaiming(base::Use use, std::size_t bytes, bool may_wait);
  void give_back(base::Use use, std::size_t bytes);

  const char* device_;
  std::atomic<Budget*> next_ = nullptr;
  std::atomic<std::size_t> limit_ = 0;
  std::atomic<std::size_t> used_ = 0;
  std::array<std::atomic<std::size_t>, 4> by_use_{};
};

/// Bytes that are set aside for the group that this thread runs. Its charges draw on them first.
class Reservation {
 public:
  /// The caller has seen that there is room. With a null `budget` it does nothing.
  Reservation(Budget* budget, std::size_t bytes);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  /// The most that the group has been charged at once.
  std::size_t peak() const { return peak_; }
  /// 0, or what the group would have had with the last charge that was refused.
  std::size_t refused() const { return refused_; }

 private:
  friend class Budget;

  static Reservation* find(const Budget& budget);

  Budget* budget_;
  Reservation* outer_;
  std::size_t left_;
  std::size_t held_ = 0;
  std::size_t peak_ = 0;
  std::size_t refused_ = 0;
};

/// Gives the host's budget its limit from `PLAIT_MEMORY_LIMIT` or from the machine, unless
/// `set_memory_limit` has. Throws if the variable is not a number of mebibytes.
void read_memory_limit();

/// This process's part of a file's mapping, which other workers share.
std::size_t share_of_mapping(std::size_t bytes);

}  // namespace plait::core
