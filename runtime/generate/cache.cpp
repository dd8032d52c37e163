#include "runtime/generate/cache.h"

#include <algorithm>
#include <ranges>

#include "base/fault.h"
#include "runtime/schedule/scheduler.h"

namespace plait::generate {

KvCache::KvCache(const CacheLayout& layout, core::ScheduledModel& model)
    : layout_(layout),
      model_(model),
      pool_(layout),
      in_use_(base::Use::caches, 0, layout.budget()),
      kept_(base::Use::prefixes, 0, layout.budget()) {
  core::Scheduler::instance().add_reclaimable(model_, *this);
}

KvCache::~KvCache() { core::Scheduler::instance().remove_reclaimable(model_, *this); }

std::size_t KvCache::bytes_in_use() const {
  const std::scoped_lock lock(mutex_);
  return in_use_.bytes();
}

void KvCache::set_limit(std::int64_t pages) {
  const std::scoped_lock lock(mutex_);
  limit_ = pages;
  while (!idle_.empty() && std::ssize(used_) + std::ssize(idle_) > limit_)
    free(idle_.front(), idle_);
  charge();
}

bool KvCache::is_full() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(used_) >= limit_;
}

bool KvCache::is_wanted_back() const {
  const std::scoped_lock lock(mutex_);
  return is_wanted_back_;
}

KvCache::Prefix KvCache::prefix_of(const PageTable& table, std::size_t page,
                                   const Prompt& prompt) const {
  Prefix prefix = page == 0 ? Prefix{.salt = *prompt.salt}
                            : Prefix{.parent = pages_[table.pages[page - 1]].serial};
  std::ranges::copy(prompt.tokens.subspan(page * kPageTokens, kPageTokens), prefix.tokens.begin());
  return prefix;
}

void KvCache::reuse(PageTable& table, const Prompt& prompt) {
  const auto can_grow = [&] {
    return table.length == std::ssize(table.pages) * kPageTokens &&
           table.length + kPageTokens < std::ssize(prompt.tokens);
  };
  if (prompt.salt == nullptr || !can_grow()) return;
  const std::scoped_lock lock(mutex_);
  for (; can_grow(); table.length += kPageTokens) {
    const auto found = index_.find(prefix_of(table, table.pages.size(), prompt));
    if (found == index_.end()) break;
    use(table, found->second, idle_, prompt.is_kept);
  }
  charge();
}

/// 0 if a page can be had as it is.
std::int64_t KvCache::larger_capacity() const {
  const std::int64_t now = pool_.capacity();
  if (!free_.empty() || (!idle_.empty() && now >= limit_)) return 0;
  const std::int64_t larger = std::max(now + 1, std::min(2 * now, limit_));
  // To keep prefixes, a device's pool takes only memory that nothing else has.
  const core::Budget* budget = layout_.device() ? layout_.budget() : nullptr;
  const bool is_short = budget != nullptr && budget->unused() < layout_.bytes_of(larger - now);
  return is_short && !idle_.empty() ? 0 : larger;
}

void KvCache::grow() {
  const std::int64_t capacity = larger_capacity();
  if (capacity == 0) return;
  try {
    pool_.grow(capacity);
  } catch (const base::Fault& fault) {
    charge();
    if (fault.code() != base::Code::out_of_memory || idle_.empty()) throw;
    return;
  }
  pages_.reserve(capacity);
  while (std::ssize(pages_) < capacity)
    pages_.push_back({.place = free_.insert(free_.end(), static_cast<PageId>(pages_.size()))});
}

void KvCache::make_room(PageTable& table) {
  if (table.length < std::ssize(table.pages) * kPageTokens) return;
  std::unique_lock lock(mutex_);
  if (const std::int64_t added = larger_capacity() - pool_.capacity();
      added > 0 && layout_.device() && layout_.budget() != nullptr) {
    lock.unlock();
    layout_.budget()->make_room(layout_.bytes_of(added));
    lock.lock();
  }
  grow();
  if (!idle_.empty() && (free_.empty() || std::ssize(used_) + std::ssize(idle_) >= limit_))
    free(idle_.front(), idle_);
  use(table, free_.front(), free_, false);
  charge();
}

void KvCache::append(PageTable& table, std::int64_t count, const Prompt& prompt) {
  table.length += count;
  if (prompt.salt == nullptr || table.length % kPageTokens != 0 ||
      table.length > std::ssize(prompt.tokens)) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  Page& page = pages_[table.pages.back()];
  const auto [entry, is_new] =
      index_.try_emplace(prefix_of(table, table.pages.size() - 1, prompt), table.pages.back());
  page.serial = is_new ? ++last_serial_ : pages_[entry->second].serial;
  if (is_new) page.entry = entry;
  pages_[entry->second].is_kept |= prompt.is_kept;
}

void KvCache::fork(PageTable& to, const PageTable& from, bool is_kept) {
  release(to);
  {
    const std::scoped_lock lock(mutex_);
    for (; to.length + kPageTokens <= from.length; to.length += kPageTokens)
      use(to, from.pages[to.pages.size()], used_, is_kept);
  }
  if (to.length == from.length) return;
  make_room(to);
  pool_.copy(to.pages.back(), from.pages.back(), from.length - to.length);
  to.length = from.length;
}

void KvCache::release(PageTable& table) {
  if (table.pages.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (const PageId id : table.pages | std::views::reverse) {
    Page& page = pages_[id];
    if (--page.users > 0) continue;
    if (page.entry && page.is_kept) {
      idle_.splice(idle_.end(), used_, page.place);
    } else {
      free(id, used_);
    }
  }
  table = {};
  if (is_wanted_back_ && used_.empty()) clear();
  charge();
}

void KvCache::reclaim(const core::Budget& budget) noexcept {
  if (&budget != layout_.budget()) return;
  const std::scoped_lock lock(mutex_);
  is_wanted_back_ = layout_.device() && kept_.bytes() > 0;
  if (used_.empty()) clear();
  while (!idle_.empty() && !layout_.device()) free(idle_.front(), idle_);
  charge();
}

void KvCache::use(PageTable& table, PageId id, std::list<PageId>& from, bool is_kept) {
  table.pages.push_back(id);
  Page& page = pages_[id];
  if (page.users++ == 0) used_.splice(used_.end(), from, page.place);
  page.is_kept |= is_kept;
}

void KvCache::free(PageId id, std::list<PageId>& from) {
  Page& page = pages_[id];
  if (page.entry) index_.erase(*page.entry);
  free_.splice(free_.begin(), from, page.place);
  page = {.place = page.place};
  pool_.discard(id);
}

void KvCache::clear() {
  pool_.clear();
  pages_.clear();
  idle_.clear();
  free_.clear();
  index_.clear();
  is_wanted_back_ = false;
}

/// On a device the pool is all there. If it were made anew, it could have twice what is used.
void KvCache::charge() {
  const std::size_t used = layout_.bytes_of(std::ssize(used_));
  const std::size_t all =
      layout_.device() ? pool_.device_bytes() : used + layout_.bytes_of(std::ssize(idle_));
  const std::size_t needed = layout_.device() ? std::min(all, 2 * used) : used;
  in_use_.force(needed);
  kept_.force(all - needed);
}

}  // namespace plait::generate
