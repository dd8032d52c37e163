#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/charge.h"
#include "runtime/generate/page_pool.h"
#include "runtime/schedule/scheduled_model.h"

namespace plait::generate {

/// The pages of one sequence, in order, and how many tokens they hold.
struct PageTable {
  std::vector<PageId> pages;
  std::int64_t length = 0;
};

struct Prompt {
  std::span<const std::int64_t> tokens;
  /// Only prompts with equal salts share pages, and with null none does.
  const std::string* salt = nullptr;
  /// Whether its pages stay after it.
  bool is_kept = false;
};

/// A generator's KV cache: who uses which page, and which hold a prefix that others can reuse.
/// Those are the whole pages that prefill has written, so they have the bits that another prefill
/// would give. One thread uses it at a time, beside any that reclaims.
class KvCache final : core::Reclaimable {
 public:
  /// Both must outlive it.
  KvCache(const CacheLayout& layout, core::ScheduledModel& model);
  ~KvCache();
  KvCache(const KvCache&) = delete;
  KvCache& operator=(const KvCache&) = delete;

  /// It does not change while a table has a page, except in `make_room` and `fork`.
  const PagePool& pool() const { return pool_; }
  /// What its tables have of the memory budget.
  std::size_t bytes_in_use() const;

  /// Past this many pages, it takes those of the prefixes that were used longest ago.
  void set_limit(std::int64_t pages);
  bool is_full() const;
  /// Whether other work has asked for a device's pool that is mostly unused. It is freed once every
  /// table has been released.
  bool is_wanted_back() const;

  /// Adds the pages that it has for the next tokens of the prompt. The last token is left to
  /// prefill, for its logits.
  void reuse(PageTable& table, const Prompt& prompt);
  /// Gives the table a page for its next token, if it has none. No step may be in flight.
  void make_room(PageTable& table);
  /// Once a step has written that many tokens.
  void append(PageTable& table, std::int64_t count, const Prompt& prompt);
  /// Makes `to` hold the tokens of `from`. No step may be in flight.
  void fork(PageTable& to, const PageTable& from, bool is_kept);
  void release(PageTable& table);

 private:
  /// A page's tokens and all before them.
  struct Prefix {
    /// The `serial` of the page before, or 0 and a salt.
    std::uint64_t parent = 0;
    std::string salt;
    std::array<std::int64_t, kPageTokens> tokens{};

    auto operator<=>(const Prefix&) const = default;
  };
  using Index = std::map<Prefix, PageId>;

  struct Page {
    int users = 0;
    /// Names its prefix, once it has one. No other prefix ever gets that number.
    std::uint64_t serial = 0;
    std::optional<Index::iterator> entry;
    bool is_kept = false;
    /// While it has no users: its place in `idle_` or `free_`. Otherwise, in `used_`.
    std::list<PageId>::iterator place;
  };

  void reclaim(const core::Budget& budget) noexcept override;

  // These need the lock.
  Prefix prefix_of(const PageTable& table, std::size_t page, const Prompt& prompt) const;
  std::int64_t larger_capacity() const;
  void grow();
  void use(PageTable& table, PageId id, std::list<PageId>& from, bool is_kept);
  void free(PageId id, std::list<PageId>& from);
  void clear();
  void charge();

  const CacheLayout& layout_;
  core::ScheduledModel& model_;

  mutable std::mutex mutex_;
  PagePool pool_;
  std::int64_t limit_ = 0;
  bool is_wanted_back_ = false;
  std::vector<Page> pages_;
  std::list<PageId> used_;
  /// Prefixes without users, the oldest first. A page comes after those that continue it.
  std::list<PageId> idle_;
  std::list<PageId> free_;
  Index index_;
  std::uint64_t last_serial_ = 0;
  base::Charge in_use_;
  base::Charge kept_;
};

}  // namespace plait::generate
